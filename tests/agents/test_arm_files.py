"""An arm's overlay, settings, `args` and `install`: what is locked, what is refused, and what counts as work."""

import errno
import json
import os
import random
import shlex
import shutil
import socket
import sys

import pytest
from support.project import REAL_KEY

from paircost.plan.client_settings import with_command_words
from paircost.plan.loading import load_plan
from paircost.pricing.card import PriceCard
from paircost.report.documents.clients import rough_trial_usd
from paircost.trial.overlay import lay_overlay
from paircost.util.files import content_of, walk

CLAUDE = {"agent": "claude-code", "command": None}


def hook(command):
    return json.dumps({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": command}]}]}})


def test_an_overlay_is_what_the_agent_sees_and_none_of_what_the_gates_judge(project):
    for name in ("notes.md", "old/rule.md", "edited.md"):
        project.write(f"repo/{name}", "old")
    project.git("init", folder="repo")
    project.git("add", ".", folder="repo")
    project.git("commit", "-m", "Start", folder="repo")
    for name in ("notes.md", "more/new [1].md", "edited.md", "helps.txt"):
        project.write(f"variant/{name}", "new")
    project.agent("""
        import subprocess
        def git(*words):
            return subprocess.run(["git", *words], capture_output=True, text=True).stdout
        status = git("status", "--short")
        git("stash", "--include-untracked")
        git("checkout", ".")
        call(status=status, notes=open("notes.md").read(), files=sorted(os.listdir()))
        open("edited.md", "a").write(" and more")
        solve()
    """)
    gate = "test -f done.txt -a -f old/rule.md -a ! -e helps.txt -a ! -e more && grep -q old notes.md"
    project.plan(
        arms={"new": {"overlay": "variant", "remove": ["old"]}},
        workloads={"fix": {"gates": [{"name": "done", "run": gate}]}},
    )
    project.run()

    seen = {call.json["arm"]: call.json for call in project.upstream.calls}
    assert (seen["plain"]["notes"], seen["new"]["notes"], seen["new"]["status"]) == ("old", "new", "")
    assert set(seen["new"]["files"]) ^ set(seen["plain"]["files"]) == {"old", "more", "helps.txt"}
    assert [trial["success"] for trial in project.trials()] == [True] * 4
    for listed in project.results.glob("trials/*/changes.json"):
        work = {name for name in json.loads(listed.read_text()) if not name.startswith(".git/")}
        assert work == {"done.txt", "edited.md"}
    project.write("variant/notes.md", "newer")
    assert "variant: its content changed" in project.run(status=2).stderr


@pytest.mark.parametrize("seed", range(40))
def test_lifting_an_untouched_overlay_gives_the_fixture_back(tmp_path, seed):
    rng = random.Random(seed)

    def grow(folder, depth):
        folder.mkdir()
        for name in rng.sample("abc", rng.randint(0, 3)):
            kind = rng.choice(["file", "link", *["folder"] * depth])
            if kind == "folder":
                grow(folder / name, depth - 1)
            elif kind == "link":
                (folder / name).symlink_to(rng.choice("abc"))
            else:
                (folder / name).write_text(rng.choice("xy"))

    def listing(root):
        return {name: content_of(root / name) for name, _status in walk(root)}

    fixture, overlay, work = (tmp_path / name for name in ("fixture", "overlay", "work"))
    grow(fixture, 2)
    grow(overlay, 2)
    shutil.copytree(fixture, work, symlinks=True)
    laid = lay_overlay(overlay, rng.sample(["a", "b/c", "./c/a/"], 2), fixture, work)
    assert listing(overlay).items() <= listing(work).items()
    laid.lift()
    assert listing(work) == listing(fixture)


def test_lifting_follows_no_link_that_the_agent_made(tmp_path):
    for folder in ("overlay/docs", "work", "outside"):
        (tmp_path / folder).mkdir(parents=True)
    for folder in ("overlay/docs", "outside"):
        (tmp_path / folder / "a.md").write_text("same")
    laid = lay_overlay(tmp_path / "overlay", [], None, tmp_path / "work")
    shutil.rmtree(tmp_path / "work/docs")
    (tmp_path / "work/docs").symlink_to(tmp_path / "outside")
    laid.lift()
    assert (tmp_path / "outside/a.md").exists()


@pytest.mark.parametrize(
    "arm",
    [
        {"settings": "own/settings.json"},
        {"args": ["--settings", "own/settings.json"]},
        {"args": ["--settings=own/settings.json"]},
    ],
)
def test_settings_are_locked_with_the_scripts_that_they_name(project, arm):
    project.write("own/settings.json", hook('python3 "$HOME/.claude/hooks/a b.py" >>log.txt && ./top.sh README'))
    for name, text in {
        "own/hooks/a b.py": "import helper",
        "own/hooks/helper.py": "",
        "top.sh": "",
        "log.txt": "",
    }.items():
        project.write(name, text)
    project.write("prompt.md", "Be brief.")
    args = [*arm.get("args", []), "--append-system-prompt-file", "prompt.md"]
    project.plan(arms={"new": CLAUDE | arm | {"args": args}})
    loaded = load_plan(project.path)

    locked = {"own/settings.json", "own/hooks/a b.py", "own/hooks/helper.py", "top.sh", "prompt.md"}
    assert set(map(loaded.shown, loaded.frozen_paths)) == locked | {"repo", "agent.py"}
    settings = loaded.client_settings["new"]
    assert settings.args == ["--append-system-prompt-file", str(project.path / "prompt.md")]
    expected = f"python3 '{project.path}/own/hooks/a b.py' >>log.txt && {project.path}/top.sh README"
    assert settings.data == json.loads(hook(expected))
    if "args" in arm:
        earlier = loaded.under_defaults(1)
        assert set(map(earlier.shown, earlier.frozen_paths)) == {"repo", "agent.py"}
        assert (earlier.client_settings["new"].args, earlier.plan.arms["new"].load_project) == (args, False)


def test_settings_that_args_name_may_be_the_fixtures(project):
    project.write("repo/.claude/ci.json", hook("true"))
    project.plan(arms={"new": CLAUDE | {"args": ["--settings", ".claude/ci.json"]}})
    assert load_plan(project.path).client_settings["new"].data == json.loads(hook("true"))


def test_any_command_is_kept_but_for_the_words_that_change():
    rng = random.Random(1)
    for _ in range(2000):
        command = "".join(rng.choices("ab \t\n'\"\\$(){}<>|;&#=/.", k=rng.randint(0, 12)))
        assert with_command_words({"command": command}, str) == {"command": command}
        moved = with_command_words({"command": "run a"}, {"a": command or "x", "run": "run"}.get)
        assert "{" in command or shlex.split(moved["command"]) == ["run", command or "x"]


def server(**keys):
    return {"mcp_servers": {"own": keys}}


@pytest.mark.parametrize(
    ("arm", "said"),
    [
        ({"settings": "README"}, "is not valid JSON"),
        ({"args": ["--settings", "gone.json"]}, "there is no settings file gone.json"),
        (
            {"args": ["--settings", '{"env": {"CLAUDE_CODE_USE_MANTLE": "1"}}']},
            "`CLAUDE_CODE_USE_MANTLE` cannot be set",
        ),
        ({"args": ["--settings", '{"apiKeyHelper": "x"}']}, "`apiKeyHelper` cannot be set"),
        ({"args": ["--settings", "~no-such-user/a.json"]}, "there is no settings file"),
        ({"args": ["--settings", '{"a":' * 600 + "1" + "}" * 600]}, "nest at most 50 levels"),
        ({"settings": "keyed.json"}, "holds the key that is in TEST_KEY"),
        ({"overlay": "README"}, "must be a folder"),
        ({"overlay": "."}, "which is copied for each trial"),
        ({"remove": ["../README"]}, "must be a path inside the fixture"),
        ({"remove": ["CLAUDE.md"]}, "no fixture has CLAUDE.md"),
        (server(command="https://example.com/mcp"), "an address goes in `url`"),
        (server(url="https://example.com/mcp?api_key=1"), "Use `headers_env`"),
        (server(url="https://example.com", headers_env={"Authorization": "Bearer abc"}), "never a key itself"),
        (server(command="true", env={"GITHUB_TOKEN": "a-made-up-token"}), "`env_from`"),
        ({"install": "exit 7"}, "arms.new.install exited with 7"),
    ],
)
def test_bad_input_is_refused_with_its_cause(project, arm, said):
    project.write("README", "text")
    project.write("keyed.json", json.dumps({"env": {"OTHER": REAL_KEY}}))
    project.plan(arms={"new": CLAUDE | arm})
    assert said in project.cli("lock", "plan.toml", status=2).stderr
    assert not (project.path / "plan.lock.json").exists()


@pytest.mark.parametrize(("variable", "said"), [("UNSET", "UNSET is not set"), ("TEST_KEY", "holds a model's key")])
def test_a_servers_secret_must_be_set_and_be_no_models_key(project, variable, said):
    project.write("client", "#!/bin/sh\necho 1.0\n")
    project.plan(arms={"new": CLAUDE | {"command": "./client"} | server(command="true", env_from={"KEY": variable})})
    assert said in project.run(status=2).stderr
    assert not (project.path / "plan.lock.json").exists()


def test_an_install_runs_once_without_the_key_and_the_lock_fixes_what_it_left(project):
    project.both_arms(overlay="made", install='mkdir -p made; echo "ran $TEST_KEY" >> made/log')
    project.cli("check", "plan.toml")
    project.cli("lock", "plan.toml")
    shutil.rmtree(project.path / ".paircost")
    project.run()
    assert (project.path / "made/log").read_text() == "ran \n"
    shutil.rmtree(project.path / "made")
    assert "unchanged" in project.cli("lock", "plan.toml").stdout


@pytest.mark.parametrize("sparse", [[], ["--sparse"]])
def test_a_partial_clone_is_copied_at_its_commit(project, sparse):
    project.git("init", "origin")
    for text in ("first", "second"):
        project.write("origin/file", text)
        project.write("origin/deep/file", f"deep {text}")
        project.git("add", ".", folder="origin")
        project.git("commit", "-m", text, folder="origin")
    project.git("config", "uploadpack.allowFilter", "true", folder="origin")
    project.git("clone", "--filter=blob:none", *sparse, f"file://{project.path}/origin", "partial")
    shutil.rmtree(project.path / "origin")
    project.agent("""call(shown=os.popen("git show HEAD:file").read()); solve()""")
    project.plan(workloads={"fix": {"fixture": "partial"}})
    project.run()
    assert {call.json["shown"] for call in project.upstream.calls} == {"second"}


def test_check_says_that_an_upstream_is_unreachable(project):
    with socket.socket() as unused:  # it holds a port, and does not listen
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        project.plan(arms={"new": {"upstream": url}})
        said = project.cli("check", "plan.toml", status=1).stderr
    assert f"arms.new.upstream: {url} is unreachable ({os.strerror(errno.ECONNREFUSED)})" in said


def test_a_rough_price_writes_each_token_once_and_reads_it_afterwards():
    card = PriceCard(input=3, output=10, cache_read=1, cache_write_5m=2)
    read = sum(10_000 + 1_500 * earlier for earlier in range(9))
    assert rough_trial_usd(card, 10_000, "5m") * 10**6 == 2 * (10_000 + 9 * 1_500) + read + 10 * 4_000
    sent = sum(10_000 + 1_500 * earlier for earlier in range(10))
    assert rough_trial_usd(PriceCard(input=3, output=0), 10_000, "5m") * 10**6 == 3 * sent


def test_hiding_a_servers_secrets_does_not_break_honest_work(project):
    values = {"USER_NAME": "postgres", "ADDRESS": "postgresql://localhost/orders", "TOKEN": "made-up-token-77"}
    project.env |= values
    project.write("repo/settings.txt", values["ADDRESS"])
    project.agent(f"""
        if "--version" in sys.argv:
            sys.exit(print("1.0.0"))
        call(model="test-model")
        open("settings.txt", "a").write(" more")
        open("postgres.txt", "w").write("postgres {values["TOKEN"]}")
    """)
    client = {"agent": "claude-code", "command": [sys.executable, "agent.py"]}
    project.both_arms(**client, **server(command="true", env_from={name: name for name in values}))
    gate = "grep -q localhost/orders settings.txt && grep -q 'postgres [*]' postgres.txt"
    project.plan(design={"pairs": 1}, workloads={"fix": {"gates": [{"name": "done", "run": gate}]}})
    project.run()
    assert [trial["success"] for trial in project.trials()] == [True, True]
