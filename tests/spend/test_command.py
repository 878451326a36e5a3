import json
from decimal import Decimal
from pathlib import Path

import pytest
from pytest import approx
from support.project import need_client
from support.sessions import claude_sessions, codex_sessions

from paircost.analysis.spend.attribution import attribute
from paircost.analysis.spend.rates import RateBook
from paircost.errors import BadInputError
from paircost.plan.loading import load_plan
from paircost.plan.lock import make_lock
from paircost.record.folder import ResultsFolder
from paircost.record.recording import open_recording
from paircost.rehearsal.script import Script, ToolCall
from paircost.runner.preflight.clients import check_arms
from paircost.sources.trial_conversations import conversation_of

MARKUP = "</title><script>alert(1)</script>"
LEVERS = ["model-claude-sonnet-4-6", "cache-ttl-1h", "drop-mcp-idle", "trim-bash", "trim-read", "trim-mcp"]


@pytest.fixture
def wasteful(logs):
    """A session with pauses, long results and an MCP server that it never calls."""
    tools = [{"name": name, "description": MARKUP * 900} for name in ("Bash", "mcp__idle__find", "mcp__used__find")]
    records = [{"type": "api-request-shape", "shapeHash": "1", "shape": {"system": [], "tools": tools}}]
    for number, tool in enumerate(["Bash", "Read", "mcp__used__find"] * 3):
        usage = {"input_tokens": 0, "cache_creation_input_tokens": 25_000 + 9_000 * number}
        call = {"type": "tool_use", "id": str(number), "name": tool, "input": {"file_path": MARKUP + "x" * number}}
        result = {"type": "tool_result", "tool_use_id": str(number), "content": "x" * 27_000}
        records += [logs.reply(f"m{number}", 400 * number, [call], "claude-opus-4-6", usage=usage), logs.user([result])]
    logs.session("s", *records)
    return logs


def test_the_default_fits_a_screen_and_calls_its_levers_no_measurements(wasteful):
    printed = wasteful.run()
    assert len(printed.splitlines()) <= 40
    assert max(map(len, printed.splitlines())) <= 80
    assert "These are not measurements." in printed
    levers = wasteful.spend()["levers"]
    assert sorted(lever["lever"] for lever in levers) == sorted(LEVERS)
    assert levers == sorted(levers, key=lambda lever: -lever["replayed_saving_usd"])
    for by in ("source", "project", "model", "day", "week", "month", "session"):
        assert by.capitalize() in wasteful.run("--by", by)


def test_it_writes_only_the_page_and_text_stays_text(wasteful, tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    wasteful.run("--html", page := tmp_path / "page.html")
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file() and path != page} == before
    assert "&gt;" in page.read_text()
    assert "script>" not in page.read_text()
    with pytest.raises(BadInputError, match="would overwrite"):
        wasteful.run("--html", wasteful.folder / "s.jsonl")


@pytest.mark.parametrize("lever", LEVERS)
def test_each_lever_has_a_plan(wasteful, tmp_path, lever):
    wasteful.run("--plan", tmp_path / "plan", "--lever", lever)
    plan = tmp_path / "plan/plan.toml"
    plan.write_text(plan.read_text().replace("variants = 40", "variants = 2"))  # each takes time to make
    check_arms(loaded := load_plan(plan))
    make_lock(loaded, {})
    assert loaded.plan.arms["current"] != loaded.plan.arms["changed"]
    with pytest.raises(BadInputError, match="already exists"):
        wasteful.run("--plan", tmp_path / "plan", "--lever", lever)


def test_with_no_logs_it_says_where_it_looked(project):
    assert str(Path(project.env["HOME"], ".codex/sessions")) in project.cli("spend", status=2).stderr
    assert "is no file or folder" in project.cli("spend", "missing", status=2).stderr


def test_a_results_folder_adds_up_to_the_meters_bill(project):
    project.run()
    found = json.loads(project.cli("spend", project.results, "--json").stdout)
    assert found["total_usd"] == approx(0.012) == sum(row["usd"] for row in found["by_source"])
    assert {row["project"]: row["calls"] for row in found["by_project"]} == {"plain": 2, "new": 2}
    with open_recording(ResultsFolder(project.results)) as recording:
        trial = next(iter(recording.each_trial()))
        for ledger in ("0.001", "0.01"):  # a gateway's figure, below and above the meter's
            spent = attribute(conversation_of(trial, None, recording.starts, Decimal(ledger)), RateBook({}))
            assert (sum(spent.by_source().values()), spent.calls) == (approx(float(ledger)), 1)


@pytest.mark.parametrize(("program", "sessions"), [("claude", claude_sessions), ("codex", codex_sessions)])
def test_the_total_is_the_meters_through_resume_fork_subagent_and_compaction(project, program, sessions):
    need_client(program)
    metered = sessions(project)
    found = json.loads(project.cli("spend", "--json").stdout)
    sources = {row["source"]: row["usd"] for row in found["by_source"]}
    assert found["total_usd"] == approx(metered.usd) == sum(sources.values())
    assert (found["sessions"], found["not_in_total"]) == (2, [])
    assert {"subagents", "compaction"} < sources.keys()
    assert sources["prompts"] + sources.get("other", 0) < 0.02 * metered.usd


@pytest.mark.heavy
@pytest.mark.parametrize("lever", ["trim-bash", "trim-read", "drop-mcp-idle"])
def test_a_levers_plan_changes_what_the_real_client_sends(wasteful, project, lever):
    need_client("claude")
    wasteful.run("--plan", project.path / "lever", "--lever", lever)
    plan = project.path / "lever/plan.toml"
    route = f'\nupstream = "{project.upstream.url}"\nkey_env = "TEST_KEY"\nagent ='
    arms = plan.read_text().partition("[workloads.")[0].replace("\nagent =", route).replace("stopping =", "#")
    task = (
        '[workloads.one]\nfixture = "../repo"\nprompt = "Go."\npairs = 1\ngates = [{name="done", run="test -f done"}]'
    )
    plan.write_text(arms.replace("warmup = 1", "warmup = 0") + task)
    project.write("repo/long.txt", "a line of a long file\n" * 1000)
    project.upstream.answer = None
    project.upstream.default = Script(("cat long.txt", ToolCall("Read", {"file_path": "long.txt"}), "touch done"))
    project.cli("run", plan, "--out", "out")
    found = json.loads(project.cli("spend", "out", "--json").stdout)
    cost = {row["project"]: row["usd"] for row in found["by_project"]}
    requests = [seen.json for seen in project.upstream.calls if "count_tokens" not in seen.path]
    last = sorted(len(json.dumps(each)) for each in requests if len(each["messages"]) == len(requests[-1]["messages"]))
    assert (len(cost), len(last)) == (2, 2)
    assert last[1] - last[0] > 1_500
