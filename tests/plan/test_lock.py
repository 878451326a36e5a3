"""One hash fixes the plan, and only an amendment moves it."""

import hashlib
import json
import shutil
from decimal import Decimal

import pytest

from paircost.errors import BadInputError
from paircost.plan.loading import load_plan
from paircost.plan.lock import make_lock, read_lock, write_lock
from paircost.plan.public_lock import hash_of, is_withheld, public_form
from paircost.record.folder import ResultsFolder
from paircost.runner.preflight.locking import amend, checked_lock


@pytest.fixture
def locked(project):
    project.write("hidden/test.txt", "hidden")
    project.write("solve.sh", "touch done.txt")
    project.write("pool.csv", "task,size\na,1\n")
    pool = project.workload(tasks="pool.csv")
    project.plan(workloads={"fix": {"oracle": "hidden", "solution": "solve.sh"}, "pool": pool})
    study = load_plan(project.path)
    write_lock(make_lock(study, {}), study.lock_path)
    return project


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda p: p.plan(design={"pairs": 3}), "design.pairs: 2 → 3"),
        (lambda p: p.plan(design={"interval": "paired-t"}), 'design.interval: "ratio" → "paired-t"'),
        (lambda p: p.plan(workloads={"fix": {"prompt": "Other."}}), "workloads.fix.prompt"),
        (lambda p: p.plan(prices={"test-model": {"input": 3}}), "prices.test-model.input: 2 → 3"),
        (lambda p: p.write("repo/new.txt", ""), "repo: its content changed"),
        (lambda p: (p.path / "repo/README").chmod(0o755), "repo: its content changed"),
        (lambda p: p.write("hidden/test.txt", "easier"), "hidden: its content changed"),
        (lambda p: p.write("solve.sh", "true"), "solve.sh: its content changed"),
        (lambda p: p.agent("solve()"), "agent.py: its content changed"),
        (lambda p: p.write("pool.csv", "task,size\na,2\n"), "workloads.pool.tasks"),
    ],
)
def test_any_change_is_refused_and_named(locked, change, named):
    change(locked)
    with pytest.raises(BadInputError, match="differs from its lock") as raised:
        checked_lock(load_plan(locked.path), {})
    assert named in str(raised.value)


def test_comments_caches_and_a_move_are_no_change(locked, tmp_path):
    stored = read_lock(locked.path / "plan.lock.json")
    locked.write("plan.toml", "# a comment\n" + (locked.path / "plan.toml").read_text())
    locked.write("repo/__pycache__/x.pyc", "")
    moved = load_plan(shutil.copytree(locked.path, tmp_path / "elsewhere"))
    assert checked_lock(moved, {}).hash == stored.hash == make_lock(moved, {}).hash


def test_a_lock_keeps_its_list_prices_when_the_library_moves_on(project):
    project.both_arms(model="claude-opus-5-5")
    study = load_plan(project.path)
    lock = make_lock(study, {})
    assert lock.prices["claude-opus-5-5"].cache_write_1h == 8
    lock.prices["claude-opus-5-5"] = lock.prices["claude-opus-5-5"].model_copy(update={"input": Decimal(7)})
    write_lock(lock.sealed(), study.lock_path)
    assert checked_lock(study, {}).prices["claude-opus-5-5"].input == 7


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda lock: lock["prices"]["test-model"].update(input="1"), "was edited"),
        (lambda lock: lock["plan"]["workloads"]["fix"].update(prompt="Other."), "was edited"),
        (lambda lock: lock["files"].update(repo="0"), "was edited"),
        (lambda lock: lock.update(salt="0"), "was edited"),
        (lambda lock: lock.update(tasks=1), "was edited"),
        (lambda lock: lock.update(format_version=99), "lock format 99"),
        (lambda lock: lock.clear(), "not a paircost lock"),
    ],
)
def test_an_edited_lock_is_refused(locked, edit, message):
    path = locked.path / "plan.lock.json"
    stored = json.loads(path.read_text())
    edit(stored)
    path.write_text(json.dumps(stored))
    with pytest.raises(BadInputError, match=message):
        read_lock(path)


def test_a_model_with_no_price_cannot_be_locked(project):
    project.plan(arms={"new": {"model": "claude-haiku-4-5-turbo"}})
    assert "arms.new.model: There is no price" in project.run(status=2).stderr
    assert sorted(path.name for path in project.path.iterdir()) == ["agent.py", "plan.toml", "repo"]


def test_no_pair_is_added_after_the_data_without_an_amendment(project):
    project.run()
    project.plan(design={"pairs": 3})
    assert "design.pairs: 2 → 3" in project.run(status=2).stderr
    assert "differs from its lock" in project.cli("lock", "plan.toml", status=2).stderr

    lock = project.path / "plan.lock.json"
    original = lock.read_bytes()
    lock.unlink()
    assert "neither that nor an amendment" in project.run(status=2).stderr
    assert not lock.exists() and len(project.upstream.calls) == 4

    lock.write_bytes(original)
    project.cli("amend", "plan.toml", "--reason", "The <b>noise</b> was larger.", "--out", "elsewhere")
    project.run()
    printed = project.cli("report", project.results, "--full").stdout
    assert "with 2 measured pairs on record: The <b>noise</b> was larger." in " ".join(printed.split())
    report = project.report()
    assert report["comparisons"][0]["n"] == 3 and len(project.upstream.calls) == 6
    assert [(each["changes"], each["pairs_before"]) for each in report["amendments"]] == [(["design.pairs: 2 → 3"], 2)]
    assert "amended_after_data" in [finding["kind"] for finding in report["findings"]]
    assert "nothing to amend" in project.cli("amend", "plan.toml", "--reason", "Again.", status=2).stderr


def test_the_pre_registration_states_the_whole_design(project):
    project.write("probe.sh", "#!/bin/sh\necho abc1234")
    project.plan(
        question="Is it <i>cheaper</i>?",
        arms={"new": {"effort": "low", "cost": "client"}},
        freeze={"probe": "./probe.sh", "commit": "abc1234"},
    )
    hashed = project.cli("lock", "plan.toml").stdout.split()[2]
    document = (project.path / "plan.prereg.md").read_text()
    assert [line[3:] for line in document.splitlines() if line.startswith("## ")] == [
        *("Question", "Freeze", "Arms", "Pairs", "Command", "Rules", "Cost basis", "Analysis"),
        *("What would count against the treatment", "Result"),
    ]
    for fact in (hashed, "abc1234", "| effort | not set | low |", "| cost | meter | client |", "\\<i\\>cheaper"):
        assert fact in document
    project.run()
    assert (project.path / "plan.prereg.md").read_text() == document
    assert "Cost per trial" in (project.results / "result.md").read_text()


def test_a_plan_can_require_its_lock_to_be_pushed(project):
    project.plan(design={"require_lock": "pushed"})
    assert "must be pushed" in project.run(status=2).stderr
    project.git("init")
    project.git("add", "plan.toml", "plan.lock.json")
    project.git("commit", "-m", "Register")
    assert "must be pushed" in project.run(status=2).stderr
    assert project.upstream.calls == []

    project.git("init", "--bare", "../remote")
    project.git("remote", "add", "origin", "../remote")
    project.git("push", "origin", "main")
    project.run()
    printed = project.cli("report", project.results, "--full").stdout
    assert "committed and pushed before the first pair" in " ".join(printed.split())


def public(project):
    return public_form(make_lock(load_plan(project.path), {}).model_dump(mode="json"))


def test_the_hash_can_be_recomputed_from_the_public_form_alone(locked):
    form = public(locked)
    content = {key: value for key, value in form.items() if key not in ("hash", "locked_at", "made_with")}
    assert hashlib.sha256(json.dumps(content, separators=(",", ":")).encode()).hexdigest() == form["hash"]
    assert not any(map(is_withheld, (value for key, value in form["plan"]["design"].items() if key != "allow_hosts")))
    plain, new = form["plan"]["arms"].values()
    assert is_withheld(plain["upstream"]) and [key for key in plain if plain[key] != new[key]] == ["env"]


def test_a_guess_at_one_withheld_value_cannot_be_tested_without_all_the_others(locked):
    before = public(locked)["plan"]["arms"]["new"]["upstream"]
    locked.write("hidden/test.txt", "other")
    assert public(locked)["plan"]["arms"]["new"]["upstream"] != before


def test_a_task_whose_id_is_a_prompt_or_a_path_is_withheld(locked):
    locked.write("pool.csv", "task\nFix the secret bug\n/home/me/secret.c\nsrc/a/b.c\n")
    locked.plan(workloads={"pool": {"prompt": "{Task}"}})
    ids = [row["task"] for row in public(locked)["tasks"]["pool"]]
    assert [*map(is_withheld, ids[:2]), ids[2]] == [True, True, "src/a/b.c"]


def test_treatments_hooks_and_the_answers_are_withheld(project):
    for name in ("canary-plugin/x", "canary-skill/SKILL.md", "canary.md", "canary-oracle/x", "canary-repo/x"):
        project.write(name, "canary")
    server = {"command": "canary-server", "args": ["canary"], "env": {"CANARY": "canary"}}
    treatments = {"plugins": ["canary-plugin"], "skills": ["canary-skill"], "instructions": ["canary.md"]}
    hooks = {"setup": "echo canary", "teardown": "echo canary", "expose": ["canary-repo"]}
    project.both_arms(agent="claude-code", args=["--canary"], mcp_servers={"canary": server}, **treatments, **hooks)
    answers = {"oracle": "canary-oracle", "solution": "echo canary", "deliver": ["canary"], "follow_ups": ["canary"]}
    freeze = {"probe": "echo canary", "commit": "canary", "repo": "canary-repo", "ignore": ["canary"]}
    project.plan(workloads={"fix": answers}, freeze=freeze, grind={"check": "echo canary"})
    assert "canary" not in json.dumps(public(project)).lower()


def test_a_lock_from_before_a_key_was_added_is_recorded_and_amended_under_its_own_hash(locked):
    path = locked.path / "plan.lock.json"
    stored = json.loads(path.read_text())
    del stored["plan"]["limits"]["hook_timeout_s"]
    stored["hash"] = hash_of(public_form(stored))
    path.write_text(json.dumps(stored))
    assert checked_lock(load_plan(locked.path), {}).model_dump(mode="json") == stored

    locked.plan(design={"pairs": 3})
    write_lock(amend(load_plan(locked.path), "More.", ResultsFolder(locked.results)), path)
    assert read_lock(path).earlier_versions == [public_form(stored)]
