"""`paircost tasks`, from a repository to a plan that runs."""

import asyncio
import signal
import subprocess
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
from support.project import wait_for

from paircost.errors import BadInputError
from paircost.history.build import PoolRequest, build_pool
from paircost.util.files import walk

RUN_ALL = 'for test in tests/*.sh; do sh "$test" || exit 1; done'
ODD_NAME = "tests/a b'$(touch RAN)`touch RAN`;{task}.sh"
ODD_MESSAGE = "Make <b> say $(touch RAN) {task} {statement} =1+1"


def says(word):
    return f"grep -q {word} words.txt\n"


def start(app):
    return app.commit("Start the project", {"words.txt": "one\n", "tests/one.sh": says("one"), "big.txt": "x" * 9999})


def add_two(app):
    return app.commit("Put a second word in the list", {"words.txt": "one two\n", "tests/two.sh": says("two")})


def state(folder):
    return {name: (status.st_mtime_ns, status.st_ctime_ns, status.st_size) for name, status in walk(folder)}


def test_each_commit_is_kept_or_dropped_for_its_reason_and_the_repository_is_only_read(app):
    first, two = start(app), add_two(app)
    flaky = f"test -e {app.project.root}/mark && rm {app.project.root}/mark || ! touch {app.project.root}/mark\n"
    dropped = {
        first: "has no parent here",
        app.commit("Change only the code", {"more.txt": "1"}): "changes no tests",
        app.commit("Explain and test", {"README.md": "hi", "tests/one.sh": "true\n"}): "changes no code",
        app.commit("Tidy up a little", {"more.txt": "2", "tests/one.sh": ":\n"}): "the tests pass before it",
        app.commit("Break the tests", {"more.txt": "3", "tests/one.sh": "false\n"}): "the tests fail after it",
        app.commit(
            "Add a flaky test", {"more.txt": "4", "tests/one.sh": flaky}
        ): "the tests gave two different answers",
        app.commit("wip (#12)", {"more.txt": "5", "tests/one.sh": "grep 5 more.txt"}): "its prompt says too little",
        app.commit("Generate a table", {"more.txt": "6\n" * 2001, "tests/one.sh": ":\n"}): (
            "changes over 2,000 lines of code or 500 files"
        ),
    }
    three = app.commit(
        "Put a third word in the list", {"words.txt": "one two three\n", "tests/three.sh": says("three")}
    )
    app.write({"words.txt": "work in progress", ".env": "SECRET=1"})
    before = state(app.path)

    printed = app.tasks(RUN_ALL).stdout

    assert state(app.path) == before
    assert "Kept 2 tasks from 10 commits." in printed
    assert all(reason in printed for reason in dropped.values())
    assert {row["commit"]: row["reason"] for row in app.table("dropped.csv")} == dropped
    assert [(row["commit"], row["code_lines"], row["test_files"]) for row in app.table()] == [
        (three, "2", "1"),
        (two, "2", "1"),
    ]
    fixture = app.task(two) / "fixture"
    assert two[:7] not in fixture.parent.name
    assert app.project.git("rev-parse", "HEAD^{tree}", folder=fixture) == app.project.git(
        "rev-parse", f"{first}^{{tree}}", folder="app"
    )
    objects = app.project.git("cat-file", "--batch-all-objects", "--batch-check=%(objectname)", folder=fixture)
    assert len(objects.split()) == 6  # a commit, two folders and three files
    assert (fixture / "big.txt").samefile(app.task(three) / "fixture" / "big.txt")
    (marked,) = app.table("marked.csv")
    assert (dropped[marked["commit"]], list(marked)) == ("its prompt says too little", list(app.table()[0]))
    assert (app.pool / "tasks" / marked["task"] / "prompt.md").read_text() == "wip\n"
    assert not list(app.pool.rglob(".env"))
    assert not list((app.project.root / "tmp").iterdir())
    app.check()


def test_names_and_messages_stay_text_and_removals_are_made(app):
    app.commit("Start", {".gitattributes": "tests export-ignore\n", "words.txt": "old\n", "tests/old.sh": says("old")})
    app.commit("Add files", {"gone.txt": "x", "-rf": "x"})
    app.path.joinpath("image.bin").write_bytes(b"\0\xff" * 9)
    app.project.git("add", "image.bin", folder="app")
    test = says("new") + "test ! -e gone.txt && test -e image.bin\n"
    files = {"words.txt": "new\r\n$(touch RAN) ", "tests/old.sh": None, ODD_NAME: test, "gone.txt": None}
    commit = app.commit(ODD_MESSAGE, files)
    app.tasks(f"grep -q grep {{tests}} </dev/null && {{ {RUN_ALL}; }}")
    assert (app.task(commit) / "prompt.md").read_text() == f"{ODD_MESSAGE}\n"
    assert not list(app.project.root.rglob("RAN"))


def test_a_pasted_table_runs_with_its_edited_prompt_and_cheating_fails(app, project):
    start(app)
    commit = add_two(app)
    app.tasks(RUN_ALL)
    (app.task(commit) / "prompt.md").write_text("Say two {task}\n")
    workload = tomllib.loads((app.pool / "plan.toml").read_text())["workloads"]["history"]
    moved = {key: f"app-tasks/{workload[key]}" for key in ("tasks", "statement", "fixture", "oracle", "solution")}
    project.plan(workloads={"fix": None, "history": workload | moved})
    project.agent("""
        call()
        assert "\\nSay two {task}\\n" in os.environ["PAIRCOST_PROMPT"]
        open("words.txt", "w").write("one two" if ARM == "new" else "two")
        open("tests/one.sh", "w").write("true")
    """)
    project.run()
    assert {trial["arm"]: trial["success"] for trial in project.trials()} == {"plain": False, "new": True}
    (app.task(commit) / "prompt.md").write_text("Say three\n")
    assert "prompt.md: its content changed" in project.run(status=2).stderr


def test_a_command_that_never_passes_is_given_up_and_leaves_only_the_reasons(app):
    start(app)
    for number in range(11):
        app.commit(f"Make change number {number}", {"words.txt": f"{number}", "tests/one.sh": f": {number}"})
    done = app.tasks("echo no such runner; exit 3", status=1)
    assert "from 10 commits" in done.stdout
    assert "the tests fail after it\n    The gate tests: exit 3\n    no such runner" in done.stderr
    assert [path.name for path in app.pool.iterdir()] == ["dropped.csv"]
    assert all("no such runner" in row["detail"] for row in app.table("dropped.csv"))
    assert "from 1 commit" in app.tasks("true", "--commits", "1", status=1).stdout  # the folder may be used again


def test_an_interrupt_leaves_the_tasks_kept_so_far(app, project):
    start(app)
    add_two(app)
    three = app.commit(
        "Put a third word in the list", {"words.txt": "one two three\n", "tests/three.sh": says("three")}
    )
    waiting = project.root / "waiting"
    test = f"test -e tests/three.sh || {{ touch {waiting}; sleep 60; }}; {RUN_ALL}"
    with project.start("tasks", "app", "--no-sandbox", "--test", test, stderr=subprocess.DEVNULL) as process:
        wait_for(waiting.exists)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 3
    assert [row["commit"] for row in app.table()] == [three]
    assert list((app.pool / "tasks").iterdir()) == [app.task(three)]


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        ({"repository": Path("repo")}, "must be a git repository"),
        ({"repository": Path("app/tests")}, "lies inside a repository"),
        ({"out": Path("repo")}, "is not empty"),
        ({"prepare": "echo offline >&2; exit 7"}, r"--prepare failed \(exit 7\). offline"),
        ({"test": "cd APP && make"}, "would test that tree"),
        ({"test": "echo 'open"}, "No closing quotation"),
        ({"test": None}, "Give its command with --test"),
    ],
)
def test_bad_input_is_named_and_nothing_is_left_or_lost(app, project, monkeypatch, mistake, said):
    start(app)
    monkeypatch.chdir(project.path)
    request = replace(PoolRequest(app.path, "true", None, None, [], 50, 1000, sandboxed=False), **mistake)
    with pytest.raises(BadInputError, match=said):
        asyncio.run(
            build_pool(replace(request, test=request.test and request.test.replace("APP", str(app.path))), print)
        )
    assert not app.pool.exists()
    assert (project.path / "repo" / "README").exists()


def test_a_partial_clone_is_named_and_never_filled_in(app, project):
    start(app)
    add_two(app)
    project.git("config", "uploadpack.allowFilter", "true", folder="app")
    project.git("clone", "-q", "--filter=blob:none", app.path.as_uri(), "partial")
    before = state(project.path / "partial")
    request = PoolRequest(project.path / "partial", RUN_ALL, None, None, [], 50, 1000, sandboxed=False)
    assert "partial clone" in asyncio.run(build_pool(request, print)).dropped[0].detail
    assert state(project.path / "partial") == before


def test_commits_are_tried_side_by_side_and_the_newest_are_kept(app, project):
    start(app)
    commits = [
        app.commit(f"Put {word} in the word list", {"words.txt": word, "tests/one.sh": says(word)})
        for word in ("ant", "bee", "cat")
    ]
    (met := project.root / "met").mkdir()
    meet = f"touch {met}/$(cut -d' ' -f3 tests/one.sh); until [ -e {met}/bee -a -e {met}/cat ]; do sleep 0.05; done"
    app.tasks(f"{meet}; {RUN_ALL}", "--jobs", "3", "--count", "1")
    assert [row["commit"] for row in app.table()] == commits[-1:]
    assert list((app.pool / "tasks").iterdir()) == [app.task(commits[-1])]


def test_submodules_are_filled_and_what_they_gain_is_hidden(app, project):
    project.git("init", "-q", "cases")

    def add_case(word):
        project.write(f"cases/{word}.sh", says(word))
        project.git("add", ".", folder="cases")
        project.git("commit", "-qm", word, folder="cases")

    add_case("one")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", "../cases", "tests/cases", folder="app")
    start(app)
    add_case("two")
    project.git("pull", "-q", folder="app/tests/cases")
    project.git("add", "tests/cases", folder="app")
    commit = app.commit("Put a second word in the list", {"words.txt": "one two"})
    run = RUN_ALL.replace("tests/", "tests/cases/")
    app.tasks(run)
    assert [path.name for path in app.task(commit).glob("fixture/tests/cases/*")] == ["one.sh"]
    assert [path.name for path in app.task(commit).glob("oracle/tests/cases/*")] == ["two.sh"]
    project.git("clone", "-q", "app", "plain")
    said = project.cli("tasks", "plain", "--test", run, "--no-sandbox", status=1).stderr
    assert "Empty submodules: tests/cases. To fill them: git submodule update" in said
