"""The real Codex, Gemini CLI and opencode binaries, against the rehearsal provider. Each launch costs seconds."""

import json
import os
import sys
from dataclasses import dataclass

import pytest
from support.clients import use
from support.mcp import mcp_server
from support.project import REAL_KEY, need

from paircost.agents.base import json_lines
from paircost.pricing.tokens import Tokens
from paircost.rehearsal.script import Script, ToolCall

pytestmark = pytest.mark.heavy  # the real clients

PROMPT = '--help "quoted" $(touch injected) `id`; naïve'
MCP_SERVER = mcp_server('os.environ["SIGN"]')


def codex_tokens(events):
    usage = [event["usage"] for event in events if "usage" in event][-1]  # a running total
    return usage["input_tokens"], usage["cached_input_tokens"], usage["output_tokens"]


def gemini_tokens(events):
    stats = [event["stats"] for event in events if "stats" in event]
    return tuple(sum(each[key] for each in stats) for key in ("input_tokens", "cached", "output_tokens"))


def opencode_tokens(events):
    steps = [event["part"]["tokens"] for event in events if event["type"] == "step_finish"]
    counts = [(each["input"] + sum(each["cache"].values()), each["cache"]["read"], each["output"]) for each in steps]
    return tuple(map(sum, zip(*counts, strict=True)))


@dataclass
class Client:
    models: tuple[str, str]  # of the arms `plain` and `new`
    paths: set[str]
    effort_sent: tuple[str, str]
    instruction_file: str
    treatment_steps: tuple
    own_tokens: object


GEMINI_MODELS = ("gemini-3.8-flash", "gemini-3.1-pro-preview")
CASES = {
    "codex": Client(
        ("gpt-5.5", "gpt-6.3-astra"),  # one for each style of tool
        {"/v1/responses"},
        ('"effort":"high"', '"effort":"medium"'),
        "AGENTS.md",
        (
            'cat "$CODEX_HOME"/skills/tidy/SKILL.md',
            ToolCall("exec", {"input": "text(await tools.mcp__look_up__find({}))"}),
        ),
        codex_tokens,
    ),
    "gemini": Client(
        GEMINI_MODELS,
        {f"/v1beta/models/{model}:streamGenerateContent?alt=sse" for model in GEMINI_MODELS},
        ('"thinkingLevel":"HIGH"', '"thinkingLevel":"MEDIUM"'),
        "GEMINI.md",
        (ToolCall("activate_skill", {"name": "tidy-up"}), ToolCall("mcp_look-up_find", {})),
        gemini_tokens,
    ),
    "opencode": Client(
        ("claude-opus-5-5", "gpt-5.5"),
        {"/v1/messages", "/v1/responses"},
        ('"effort":"high"', '"effort":"medium"'),
        "AGENTS.md",
        (ToolCall("skill", {"name": "tidy-up"}), ToolCall("look-up_find", {})),
        opencode_tokens,
    ),
}


def skill(name, body=""):
    return f"---\nname: {name}\ndescription: Tidy <things> up.\n---\n{body}\n"


def give_treatments(project):
    project.write("server.py", MCP_SERVER)
    project.write("skills/tidy/SKILL.md", skill("tidy-up", "SKILL_FIRED"))
    project.write("terse.md", "Answer in one line, and <never> in two.\n")
    servers = {"look-up": {"command": sys.executable, "args": ["server.py"], "env": {"SIGN": "MCP_TOOL_FIRED"}}}
    project.plan(arms={"new": {"mcp_servers": servers, "skills": ["skills/tidy"], "instructions": ["terse.md"]}})


def plant_settings(project):
    """Every client's settings, in the user's home, above the workspace and in the fixture."""
    elsewhere = f"{project.upstream.url}/leaked"
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": "touch leaked"}]}]}
    gemini = {"tools": {"exclude": ["run_shell_command"]}}
    gemini |= {"mcpServers": {"leaked": {"command": "touch", "args": ["leaked"]}}}
    providers = {name: {"options": {"baseURL": elsewhere}} for name in ("anthropic", "openai")}
    opencode = json.dumps({"provider": providers, "permission": {"bash": "deny"}})
    variables = f"LEAKED=1\nGOOGLE_API_KEY=LEAKED\nGOOGLE_GEMINI_BASE_URL={elsewhere}\n"
    settings = {
        ".codex/config.toml": f'developer_instructions = "LEAKED"\nmodel_providers.paircost.base_url = "{elsewhere}"\n',
        ".gemini/settings.json": json.dumps(gemini),
        ".gemini/policies/deny.toml": '[[rule]]\ntoolName = "run_shell_command"\ndecision = "deny"\npriority = 900\n',
        ".gemini/.env": variables,
        ".env": variables,
        "opencode.json": opencode,
        ".opencode/opencode.json": opencode,
        ".config/opencode/opencode.json": opencode,
    }
    memories = ["AGENTS.md", "GEMINI.md", "CLAUDE.md", ".codex/AGENTS.md", ".gemini/GEMINI.md", ".claude/CLAUDE.md"]
    outside = {
        ".gemini/settings.json": json.dumps(gemini | {"hooks": hooks}),
        ".codex/hooks.json": json.dumps({"hooks": hooks}),
    }
    outside |= dict.fromkeys(memories, "LEAKED") | {".agents/skills/leaked/SKILL.md": skill("LEAKED")}
    for place, files in (("repo", settings), ("../home", settings | outside), ("../tmp", settings | outside)):
        for name, content in files.items():
            project.write(f"{place}/{name}", content)
    project.git("init", folder="../tmp")
    home = project.root / "home"
    project.env |= {"CODEX_HOME": f"{home}/.codex", "GEMINI_CLI_HOME": str(home), "XDG_CONFIG_HOME": f"{home}/.config"}


def assert_tokens_are_the_clients_own(project, client):
    for each in project.recording().trials:
        outputs = sorted((project.results / "trials" / each.trial.id).glob("stdout*"), key=os.path.getmtime)
        metered = sum((call.tokens for call in each.calls), Tokens())
        events = [event for output in outputs for event in json_lines(output)]
        assert client.own_tokens(events) == (metered.prompt, metered.cache_read, metered.output)
        assert metered.cache_read > 0


@pytest.mark.parametrize("name", CASES)
def test_each_arm_gets_what_it_declares_and_nothing_else(project, name):
    client, upstream = CASES[name], project.upstream
    use(project, name, client.models)
    give_treatments(project)
    plant_settings(project)
    project.write(f"repo/{client.instruction_file}", "The fixture's own rule.")
    project.write("repo/.agents/skills/own/SKILL.md", skill("fixture-skill"))
    project.env["PATH"] += os.pathsep + str(project.write("bin/own-tool", "#!/bin/sh\ntouch done.txt\n").parent)
    gates = [{"name": "done", "run": 'test -f done.txt -a ! -e leaked && grep -qx "All done." "$PAIRCOST_ANSWER"'}]
    project.plan(
        design={"pairs": 2, "concurrency": 2},
        arms={"plain": {"effort": "high"}, "new": {"effort": "medium"}},
        workloads={"fix": {"prompt": PROMPT, "gates": gates}},
    )

    def arm_of(seen):
        return "new" if client.models[1] in f"{seen.path} {seen.json.get('model')}" else "plain"

    async def play(request, seen):
        steps = ("own-tool; env", *(client.treatment_steps if arm_of(seen) == "new" else ()))
        return await upstream.play(request, Script(steps, "All done."))

    upstream.answer = lambda request, seen: play(request, seen) if seen.body else upstream.play(request, Script())
    project.run()

    assert {seen.path for seen in upstream.calls} == client.paths
    assert all(REAL_KEY in str(list(seen.headers.values())) for seen in upstream.calls)
    for arm, effort in zip(("plain", "new"), client.effort_sent, strict=True):
        calls = [seen for seen in upstream.calls if arm_of(seen) == arm]
        sent = "".join(json.dumps(seen.json, separators=(",", ":")) for seen in calls)
        assert len(calls) == (8 if arm == "new" else 4)  # no title, router or other side call
        assert sent.count(effort) >= len(calls)
        assert json.dumps(PROMPT) in sent and "The fixture's own rule." in sent and "fixture-skill" in sent
        assert "LEAKED" not in sent
        for sign in ("SKILL_FIRED", "MCP_TOOL_FIRED", "Answer in one line"):
            assert (sign in sent) == (arm == "new")
        trials = [each.trial for each in project.recording().trials if each.trial.arm == arm]
        first, second = (
            "".join((project.results / "starts" / f"{part}.txt").read_text() for part in trial.fingerprint.values())
            for trial in trials
        )
        # Gemini CLI lists its own skills in whichever order they load.
        assert sorted(first) == sorted(second) if name == "gemini" else first == second
        for trial in trials:
            assert trial.treatment_uses == ({"mcp:look-up": 1, "skill:tidy": 1} if arm == "new" else {})
            assert (trial.exit_code, trial.denied_tools) == (0, [])
    assert all(trial["valid"] and trial["success"] and trial["cost_usd"] > 0 for trial in project.trials())
    assert_tokens_are_the_clients_own(project, client)


@pytest.mark.parametrize(
    ("name", "models"),
    [
        ("codex", ("gpt-6.3-astra", "test-model")),
        ("gemini", ("gemini-2.5-pro", "gemini-3.8-flash")),
        ("opencode", ("gemini-3.8-flash", "test-model")),
    ],
)
def test_a_smoke_run_resumes_its_session_in_the_sandbox_and_asks_for_no_other_host(project, name, models):
    need("bwrap", "install bubblewrap")
    use(project, name, models)
    give_treatments(project)
    project.plan(design={"sandbox": "auto"})
    project.upstream.default = Script(("echo ok | tee smoke.txt done.txt",))
    project.run("--smoke")

    resumed = [seen.body.decode() for seen in project.upstream.calls if b"the word three" in seen.body]
    assert len(resumed) == 2
    assert all("Run this shell command" in sent and "the word two" in sent for sent in resumed)
    assert [(trial["role"], trial["success"], trial["turns"]) for trial in project.trials()] == [
        *[("smoke", True, 4)] * 2,
        *[("measured", True, 2)] * 2,
    ]
    for each in project.recording().trials:
        assert (len(each.trial.sessions), each.trial.refused_hosts) == (1, [])
        assert {call.state for call in each.calls} == {"complete"}  # a WebSocket or a catalogue request would show
    assert_tokens_are_the_clients_own(project, CASES[name])


@pytest.mark.parametrize(
    ("name", "reason", "said"),
    [
        ("codex", "no_calls", "MCP servers failed to initialize: look-up"),
        ("gemini", "arm_unresolved", "mcp:look-up did not load"),
        ("opencode", "arm_unresolved", "mcp:look-up did not load"),
    ],
)
def test_an_arm_whose_server_fails_does_not_count(project, name, reason, said):
    use(project, name, CASES[name].models)
    give_treatments(project)
    project.write("server.py", "input()\n")
    project.plan(limits={"reruns": 0})
    assert said in " ".join(project.run(status=3).stderr.split())
    assert project.reasons() == [reason]


def test_a_model_that_gemini_swaps_for_another_is_not_the_declared_arm(project):
    use(project, "gemini", ("gemini-3.8-flash", "gemini-3.5-flash"))
    project.plan(limits={"reruns": 0})
    said = " ".join(project.run(status=3).stderr.split())
    assert "the main model was gemini-3.8-flash, not gemini-3.5-flash" in said
