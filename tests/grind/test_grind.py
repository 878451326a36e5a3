"""Climbing, banking, the backlog and resuming."""

import csv
import json
import random
import time
from datetime import date
from decimal import Decimal

import pytest
from support.project import wait_for
from support.upstream import error

from paircost.meter.budget import Budget
from paircost.plan.files import digest
from paircost.record.rows import Call
from paircost.runner.grind.daily_cap import DailyCap

# A task is done when its file holds 0, and the number there is its distance. `skill` says what each arm leaves.
GATE = """n=$(cat {task}.txt 2>/dev/null || echo 99); echo "off by $n"; echo "{\\"distance\\": $n}"; test $n = 0"""
AGENT = """
    task = os.environ["PAIRCOST_TASK"]
    had = os.path.exists(task + ".txt") and open(task + ".txt").read()
    if ARM != "free":
        call(task=task, had=had, prompt=os.environ["PAIRCOST_PROMPT"], files=sorted(os.listdir()))
    elif "off by 2" not in open(os.environ["PAIRCOST_GATE_OUTPUT"]).read() or had != "2":
        sys.exit()
    open(task + ".txt", "w").write(str({skill}.get(ARM, {{}}).get(task, 0)))
"""


@pytest.fixture
def pool(project):
    project.results = project.path / "results" / "test-grind"
    project.write("pool.csv", "task,size\na,1\nb,1\n")
    project.agent(AGENT.format(skill={}))
    gates = [{"name": "near", "run": GATE}]
    arms = {"plain": None, "new": None, "cheap": project.arm("cheap"), "dear": project.arm("dear")}
    project.plan(baseline="dear", arms=arms, workloads={"fix": {"tasks": "pool.csv", "gates": gates}})
    return project


def grind(project, *arguments, status=0):
    return json.loads(project.cli("grind", "plan.toml", "--json", *arguments, status=status).stdout)


def bank(project, *arguments):
    return project.git("--git-dir", project.results / "bank.git", *arguments)


def tries(project):
    return [
        (each.attempt.task, each.trial.arm, each.draft.outcome) for each in project.recording().trials if each.draft
    ]


def test_each_task_climbs_by_the_ladders_rules_and_the_rest_is_ranked_in_the_backlog(pool):
    tasks = "easy,1,x\nnear,1,x\nhard,1,x\nbig,90,x\nodd,1,Regalloc\nfar,1,x\n=stuck,1,x\n"
    pool.write("pool.csv", f"task,size,class\n{tasks}")
    skill = {"cheap": {"near": 2, "hard": 30, "far": 50, "=stuck": 20}, "dear": {"far": 40, "=stuck": 25}}
    pool.agent(AGENT.format(skill=skill))
    pool.plan(arms={"free": pool.arm("free", model=None, free=True, key_env=None, upstream=None)})
    pool.write(
        "ladder.toml",
        """rungs = [{ arm = "cheap", tries = 2 }, { arm = "free", draft = true }, { arm = "dear", draft = true }]
        start = [{ feature = "size", above = 60, arm = "dear" },
                 { feature = "class", one_of = ["REGALLOC"], arm = "dear" }]
        handover = [{ distance_at_most = 12, arm = "free" }]""",
    )
    status = grind(pool, "--ladder", "ladder.toml")

    paths = {}
    for task, arm, _outcome in tries(pool):
        paths[task] = paths.get(task, "") + arm[0]
    assert paths == {"easy": "c", "near": "ccf", "hard": "ccd", "big": "d", "odd": "d", "far": "ccd", "=stuck": "ccd"}
    assert "".join(arm[0] for _task, arm, _outcome in tries(pool)) == "c" * 9 + "f" + "d" * 5, "cheapest first"
    (handed,) = (call.json for call in pool.upstream.calls if (call.json["task"], call.json["arm"]) == ("hard", "dear"))
    assert handed["had"] == "30" and "off by 30" in handed["prompt"] and "easy.txt" in handed["files"]

    assert sorted(status["banked"]) == ["big", "easy", "hard", "near", "odd"]
    assert [(row["arm"], row["banked"], row["cost_usd"]) for row in status["rungs"]] == [
        *[("cheap", 1, 0.027), ("free", 1, 0), ("dear", 3, 0.015)]
    ]
    assert [(row["task"], row["distance"], row["draft_arm"], row["failing_stage"]) for row in status["backlog"]] == [
        *[("=stuck", 20, "cheap", "near"), ("far", 40, "dear", "near")]
    ]
    rows = list(csv.DictReader((pool.results / "backlog.csv").read_text().splitlines()))
    assert (rows[0]["task"], rows[0]["size"]) == ("'=stuck", "1")
    assert "+20" in (pool.results / rows[0]["draft"]).read_text()
    assert "5 of 7 tasks are banked" in pool.cli("report", pool.results).stdout

    pool.agent(AGENT.format(skill={}))
    assert len(grind(pool, "--ladder", "ladder.toml")["backlog"]) == 2, "the backlog is not retried by itself"
    assert [row["task"] for row in grind(pool, "--retry", "far")["backlog"]] == ["=stuck"]
    assert grind(pool, "--retry-all")["backlog"] == []


def side_by_side(project, code):
    """The tasks a and b are both drafted from the tree as it was after the task `first`."""
    project.write("pool.csv", "task\nfirst\na\nb\n")
    project.agent(f"""
        task = os.environ["PAIRCOST_TASK"]
        call()
        open(task + ".txt", "w").write("0")
        if task != "first":
            open({str(project.root)!r} + "/" + task, "w")
            while not all(os.path.exists({str(project.root)!r} + "/" + name) for name in "ab"):
                time.sleep(0.01)
            {code}
    """)
    project.plan(design={"concurrency": 2}, arms={"dear": None}, baseline="cheap", grind={})


def test_two_drafts_that_pass_alone_cannot_break_the_tree_together(pool):
    side_by_side(pool, 'open(task + ".big", "w")')
    pool.plan(grind={"check": "test $(ls | grep -c big) -lt 2"})
    status = grind(pool)
    assert len(status["banked"]) == 2 and status["rungs"][0]["rejected_at_banking"] == 1
    assert [row["failing_stage"] for row in status["backlog"]] == ["whole tree"]
    assert bank(pool, "ls-tree", "--name-only", "HEAD").count(".big") == 1


@pytest.mark.parametrize(
    ("lines", "outcomes"), [("0, 9", ["banked"] * 3), ("0, 0", ["banked", "banked", "conflict", "banked"])]
)
def test_edits_to_one_file_are_merged_and_a_conflict_is_drafted_again(pool, lines, outcomes):
    pool.write("repo/shared", "".join(f"line {number}\n" for number in range(10)))
    edit = f"text = open('shared').readlines(); text[({lines})[task == 'b']] += task + '!\\n'"
    side_by_side(pool, f"{edit}; open('shared', 'w').writelines(text)")
    grind(pool)
    assert [outcome for _task, _arm, outcome in tries(pool)] == outcomes
    assert {"a!", "b!"} <= set(bank(pool, "show", "HEAD:shared").split())


def test_with_no_check_a_draft_may_not_undo_banked_work_in_its_files(pool):
    pool.agent(AGENT.format(skill={}) + "    if task == 'b': os.remove('a.txt')\n")
    status = grind(pool)
    assert (status["banked"], status["backlog"][0]["failing_stage"]) == (["a"], "whole tree")


def test_the_checkout_is_never_touched_and_only_delivered_work_is_committed(pool):
    pool.write("repo/.gitignore", "build/\ndeps/\n")
    pool.write("repo/deps/library", "installed")
    pool.write("hidden/secret.txt", "hidden")
    for arguments in (["init"], ["add", "-A"], ["commit", "-m", "The user's own"]):
        pool.git(*arguments, folder="repo")
    pool.write("repo/uncommitted", "")
    pool.agent(
        AGENT.format(skill={})
        + """    assert os.path.exists("deps/library") and os.popen("git status --short").read() == f"?? {task}.txt\\n"
    os.system("mkdir build; touch build/out ':(top)odd name'; rm -f README; git add -A; git commit -m mine")
    """
    )
    pool.write("pool.csv", "task\na\nb\n")
    pool.plan(workloads={"fix": {"oracle": "hidden"}}, grind={"check": "test -f deps/library && touch from-the-gate"})
    before = digest(pool.path / "repo"), digest(pool.path / "repo/.git")
    printed = pool.cli("grind", "plan.toml").stderr

    assert (digest(pool.path / "repo"), digest(pool.path / "repo/.git")) == before
    assert {each.trial.exit_code for each in pool.recording().trials} == {0}
    pool.git("fetch", pool.results / "bank.git", "refs/heads/*:refs/heads/*", folder="repo")
    assert "git fetch" in printed
    log = pool.git("log", "--format=%s", "paircost/test", folder="repo")
    assert log.splitlines() == ["Bank b", "Bank a", "Start from the fixture", "The user's own"]
    files = bank(pool, "ls-tree", "-r", "--name-only", "HEAD").splitlines()
    assert files == [".gitignore", ":(top)odd name", "a.txt", "b.txt", "uncommitted"]


def test_new_tasks_and_their_files_are_picked_up_as_they_appear(pool):
    with pool.start("grind", "plan.toml", "--watch") as runner:
        try:
            wait_for(lambda: len(pool.upstream.calls) == 2)
            assert "Another paircost" in pool.cli("grind", "plan.toml", status=2).stderr
            pool.write("pool.csv", "task,size\na,1\na,1\n")
            time.sleep(2.5)
            pool.write("repo/for-c", "")
            pool.write("pool.csv", "task,size\na,1\nb,1\nc,1\n")
            wait_for(lambda: len(tries(pool)) == 3)
            assert grind(pool, "--status")["banked"] == ["a", "b", "c"]
        finally:
            runner.terminate()
        assert "lists a task twice" in runner.communicate()[1] and runner.returncode == 3
    assert pool.upstream.calls[-1].json["files"] == ["README", "a.txt", "b.txt", "for-c"]


def test_a_429_is_no_try_and_the_cap_holds_across_starts(pool):
    pool.upstream.answer_calls(lambda number, _seen: error(429, retry_after="0") if number == 1 else None)
    pool.write("pool.csv", "task\n" + "".join(f"t{number}\n" for number in range(8)))
    pool.plan(limits={"cap_usd": 0.016}, design={"concurrency": 3})
    for _start in range(2):
        status = grind(pool, status=3)
        assert (len(status["banked"]), status["waiting"], status["spend_usd"]) == (4, 4, 0.012)
    pool.plan(limits={"cap_usd": 1})
    assert [row["tries"] for row in grind(pool)["rungs"]] == [8, 0]


def test_the_daily_cap_makes_the_grind_wait(pool):
    pool.write("pool.csv", "task\n" + "".join(f"t{number}\n" for number in range(8)))
    pool.plan(grind={"daily_cap_usd": 0.01})
    for _start in range(2):
        with pool.start("grind", "plan.toml") as runner:
            waiting = next(line for line in runner.stderr if "Waiting for tomorrow" in line)
            runner.terminate()
            runner.communicate()
        assert waiting and len(pool.upstream.calls) == 2
    pool.plan(grind={"daily_cap_usd": 0.001})
    assert "raise `daily_cap_usd`" in pool.cli("grind", "plan.toml", "--out", "other", status=3).stderr


def test_each_day_has_its_own_allowance_within_the_whole_cap():
    today = date.today()
    budget = Budget(Decimal(25), spent=Decimal(12))
    daily = DailyCap(budget, Decimal(10), [Call(trial_id="t", held_usd=Decimal(4))], lambda: today)
    assert (budget.left, daily.tomorrow_helps, daily.refresh()) == (6, True, False)
    budget.spent += 6
    today = date.max
    assert (daily.refresh(), budget.left, daily.tomorrow_helps) == (True, 7, False)


@pytest.mark.parametrize(
    ("changes", "status", "said", "calls"),
    [
        ({"grind": {"check": "echo red; false"}}, 1, "fails its check before any draft", 0),
        ({"grind": {"ladder": "ladder.toml"}}, 2, "no arm `chep`. Did you mean `cheap`?", 0),
        ({"workloads": {"fix": {"tasks": None}}}, 2, "a grind needs a pool", 0),
        ({"workloads": {"fix": {"gates": [{"name": "broken", "run": "exit 125"}]}}}, 3, "gates broke on 5 tries", 5),
    ],
)
def test_a_grind_that_cannot_work_stops_before_the_dear_model_is_paid(pool, changes, status, said, calls):
    pool.write("ladder.toml", 'rungs = [{ arm = "chep" }]')
    pool.write("pool.csv", "task\n" + "".join(f"t{number}\n" for number in range(8)))
    pool.plan(**changes)
    assert said in pool.cli("grind", "plan.toml", status=status).stderr
    assert [call.json["arm"] for call in pool.upstream.calls] == ["cheap"] * calls


def test_a_rehearsed_grind_killed_ten_times_banks_each_task_once_and_is_sound_at_every_commit(pool, request):
    """Each task claims a slot, and the last gate fails if two claim the same one. --soak makes it 500 tasks."""
    count, chance = 500 if request.config.getoption("--soak") else 40, random.Random(11)
    pool.write(
        "pool.csv", "task,slot\n" + "".join(f"t{number},{number - (number % 5 == 4)}\n" for number in range(count))
    )
    whole = 'test -z "$(cat *.txt 2>/dev/null | sort | uniq -d)"'
    gates = [{"name": "own", "run": "test -s {task}.txt"}, {"name": "whole", "run": whole}]
    solution = "if [ $PAIRCOST_ARM = cheap ]; then echo {slot}; else echo {task}; fi > {task}.txt"
    arms = {arm: {"agent": "shell", "command": None} for arm in ("cheap", "dear")}
    pool.plan(arms=arms, design={"concurrency": 4}, workloads={"fix": {"gates": gates, "solution": solution}})
    pool.plan(limits={"cap_usd": 1000})
    command = ("grind", "plan.toml", "--rehearse", "--out", pool.results)
    for kill in range(1, 11):
        with pool.start(*command) as runner:
            lines = (line.split()[1] for line in runner.stderr if " tasks, " in line)
            assert any(int(done.split("/")[0]) >= kill * count // 16 for done in lines)
            time.sleep(chance.uniform(0, 0.2))
            runner.kill()
    status = json.loads(pool.cli(*command, "--json").stdout)

    assert status["rehearsal"] and len(status["banked"]) == count and status["rungs"][1]["banked"] == count // 5
    commits = [line.split(" ", 1) for line in bank(pool, "log", "--format=%H %s").splitlines()]
    assert sorted(subject for _commit, subject in commits[:-1]) == sorted(
        f"[rehearsal] Bank t{n}" for n in range(count)
    )
    for banked, (commit, _subject) in enumerate(reversed(commits[:-1]), 1):
        slots = bank(pool, "grep", "-h", ".", commit, "--", "*.txt").split()
        assert len(set(slots)) == len(slots) == banked
