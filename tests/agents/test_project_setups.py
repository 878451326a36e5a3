"""A fixture's own set-up, an arm's settings and its remote servers, with the real clients."""

import json
import sys

import pytest
from support.clients import requests_of, use, write_plugin
from support.mcp import mcp_server, serve_over_http
from support.project import need

from paircost.rehearsal.script import Script, ToolCall

pytestmark = pytest.mark.heavy  # the real clients

TOKEN = "made-up-tracker-token-51c7"


def hooks(**commands):
    return {"hooks": {event: [{"hooks": [{"type": "command", "command": run}]}] for event, run in commands.items()}}


def described(name):
    return f"---\nname: {name}\ndescription: SIGN_OF_{name}\nmode: subagent\n---\nDo it.\n"


def words(result):
    return " ".join(f"{result.stdout} {result.stderr}".split())


def stored(project):
    return b"".join(path.read_bytes() for path in project.path.rglob("*") if path.is_file())


def test_the_project_loads_in_every_arm_with_its_overlay_and_settings(claude):
    need("bwrap", "install bubblewrap")
    claude.write("repo/CLAUDE.md", "A rule that both files have, and a long one.\nOLD_RULE\n")
    claude.write("repo/sub/CLAUDE.md", "NESTED_RULE")
    claude.write("repo/sub/file.txt", "text")
    for name in ("skills/tidy/SKILL.md", "skills/gone/SKILL.md", "agents/critic.md", "commands/ship.md"):
        claude.write(f"repo/.claude/{name}", described(name.split("/")[1].removesuffix(".md")))
    claude.write("repo/.claude/start.sh", "#!/bin/sh\necho PROJECT_HOOK\n")
    own = hooks(SessionStart='"$CLAUDE_PROJECT_DIR"/.claude/start.sh', Stop="ring-a-bell")
    claude.write("repo/.claude/settings.json", json.dumps(own | {"env": {"ANTHROPIC_BASE_URL": "http://localhost:1"}}))
    claude.git("init", folder="repo")
    claude.git("add", ".", folder="repo")
    claude.git("commit", "-m", "Start", folder="repo")
    claude.write("new/CLAUDE.md", "A rule that both files have, and a long one.\nNEW_RULE\n")
    claude.write("new/.claude/skills/added/SKILL.md", described("added"))
    claude.write("own/hooks/say.sh", "#!/bin/sh\necho ARM_HOOK\n")
    claude.write("own/settings.json", json.dumps(hooks(UserPromptSubmit="~/.claude/hooks/say.sh")))
    new = {"overlay": "new", "remove": [".claude/skills/gone"], "settings": "own/settings.json"}
    claude.plan(arms={"new": new}, design={"sandbox": "auto"})
    claude.upstream.default = Script((ToolCall("Read", {"file_path": "sub/file.txt"}), "touch done.txt"))
    printed = words(claude.run())

    sent = requests_of(claude)
    for sign in ("NESTED_RULE", "PROJECT_HOOK", "SIGN_OF_tidy", "SIGN_OF_critic", "SIGN_OF_ship", "(clean)"):
        assert sign in sent["plain"] and sign in sent["new"]
    for arm, signs in {"plain": ["OLD_RULE", "SIGN_OF_gone"], "new": ["NEW_RULE", "SIGN_OF_added", "ARM_HOOK"]}.items():
        assert all((sign in text) == (name == arm) for sign in signs for name, text in sent.items())
    report = claude.report()
    assert {each["arm"]: each for each in report["project"]}["new"] == {
        "arm": "new",
        "loaded": [
            *("command:ship", "hook:SessionStart", "hook:Stop", "instructions:CLAUDE.md"),
            *("skill:added", "skill:tidy", "subagent:critic"),
        ],
        "left_out": ["setting:ANTHROPIC_BASE_URL"],
    }
    assert "skills added, tidy" in (claude.results / "result.md").read_text() + printed
    assert [each["treatment"] for each in report["treatments"] if each["uses"]] == ["hook:UserPromptSubmit"]
    assert "hook_failed" in json.dumps(report["findings"])
    for listed in claude.results.glob("trials/*/changes.json"):
        assert [name for name in json.loads(listed.read_text()) if not name.startswith(".git/")] == ["done.txt"]
    claude.cli("publish", claude.results, "bundle")
    claude.cli("verify", "bundle")
    assert not any(b"critic" in path.read_bytes() for path in (claude.path / "bundle").iterdir())


def test_without_load_project_only_the_instruction_file_loads(claude):
    claude.write("repo/.claude/skills/tidy/SKILL.md", described("tidy"))
    claude.write("repo/.claude/settings.json", json.dumps(hooks(SessionStart="echo PROJECT_HOOK")))
    claude.plan(arms={"plain": {"load_project": False}})
    claude.run()
    assert {arm: ("SIGN_OF_tidy" in sent, "PROJECT_HOOK" in sent) for arm, sent in requests_of(claude).items()} == {
        "plain": (False, False),
        "new": (True, True),
    }


def test_check_says_what_each_arm_loads_and_adds_and_why_one_fails(claude):
    write_plugin(claude)
    claude.write("terse.md", "word " * 800)
    claude.write("crash.py", "import a_missing_library\n")
    silent = {"command": "sh", "args": ["-c", "echo Installing. >&2; sleep 60"]}
    claude.write("slow/.claude-plugin/plugin.json", json.dumps({"name": "slow", "mcpServers": {"own": silent}}))
    claude.write("unread/AGENTS.md", "A rule that the fixture's CLAUDE.md outranks.")
    claude.write("hookless/.claude/settings.json", json.dumps({"disableAllHooks": True}))
    claude.write("repo/CLAUDE.md", "The fixture's own rule.")

    def settings(value):
        return {"args": ["--settings", json.dumps(value)]}

    broken = {
        "the hook PreToolUse:Bash could not start": settings(hooks(PreToolUse="~/.claude/hooks/gone.sh")),
        "failed each time that it ran: ModuleNotFoundError": settings(hooks(PreToolUse=f"{sys.executable} crash.py")),
        "the hook PreCompact has no script to run": settings(hooks(PreCompact="node /nowhere/save.js")),
        "ignored the arm's settings": settings({"cleanupPeriodDays": "never"}),
        "timed out after 1000ms. It printed: Installing.": {"plugins": ["slow"], "env": {"MCP_TIMEOUT": "1000"}},
        "`disableAllHooks` turns the arm's hooks off": {"plugins": ["plugin"], "overlay": "hookless"},
        "the overlay's AGENTS.md did not reach the model": {"overlay": "unread"},
    }
    plain = claude.data["arms"]["plain"]
    arms = {f"broken{number}": plain | arm for number, arm in enumerate(broken.values())}
    claude.plan(arms=arms | {"terse": plain | {"instructions": ["terse.md"]}}, design={"concurrency": 2})
    result = claude.cli("check", "plan.toml", status=1)

    faults = [line for line in result.stderr.splitlines() if line.startswith("- ")]
    for name, cause in zip(arms, broken, strict=True):
        assert cause in next(line for line in faults if name in line)
    assert len(faults) == len(broken)
    assert "new: loaded plugin kit. From the project: instruction file CLAUDE.md." in words(result)
    (added,) = (line.split()[2] for line in result.stdout.splitlines() if line.startswith("terse "))
    assert 1000 <= int(added.replace(",", "")) < 1100
    assert claude.upstream.seen == []


def test_check_fails_a_plugin_that_could_not_install_itself(claude):
    need("bwrap", "install bubblewrap")
    fetch = "import urllib.request; urllib.request.urlopen('http://packages.invalid')"
    manifest = {"name": "kit"} | hooks(SessionStart=f'{sys.executable} -c "{fetch}" 2>/dev/null || true')
    claude.write("kit/.claude-plugin/plugin.json", json.dumps(manifest))
    claude.write("kit/package.json", json.dumps({"dependencies": {"a-library": "1"}}))
    claude.plan(arms={"new": {"plugins": ["kit"]}}, design={"sandbox": "auto", "concurrency": 2})
    assert "kit lacks its packages" in claude.cli("check", "plan.toml", status=1).stderr


def test_servers_get_their_secrets_and_nothing_stores_them(claude):
    need("bwrap", "install bubblewrap")
    claude.env |= {"TRACKER_TOKEN": f"Bearer {TOKEN}", "OWN_TOKEN": "made-up-local-token-9d2e"}
    claude.write("server.py", mcp_server('"LOCAL_GOT " + os.environ["TOKEN"][-4:] + " " + os.environ["TOKEN"]'))
    url = serve_over_http(claude.upstream, f"Bearer {TOKEN}", f"REMOTE_FIRED {TOKEN}")
    servers = {
        "tracker": {"url": url, "headers_env": {"Authorization": "TRACKER_TOKEN"}},
        "own": {"command": sys.executable, "args": ["server.py"], "env_from": {"TOKEN": "OWN_TOKEN"}},
    }
    claude.plan(arms={"new": {"mcp_servers": servers}}, design={"sandbox": "auto"})
    tools = ["mcp__tracker__find", "mcp__own__find"]
    load = ToolCall("ToolSearch", {"query": f"select:{','.join(tools)}"})
    claude.upstream.default = Script((load, *(ToolCall(tool, {}) for tool in tools), "cat ~/.claude/*.json >done.txt"))
    claude.run()

    sent = b"".join(call.body for call in claude.upstream.calls if call.path != "/mcp").decode()
    assert "REMOTE_FIRED" in sent and "LOCAL_GOT 9d2e" in sent and TOKEN not in sent
    assert b"LOCAL_GOT" in stored(claude) and b"made-up-local" not in stored(claude)
    assert TOKEN.encode() not in stored(claude)
    assert not any("x-api-key" in seen.headers for seen in claude.upstream.seen if seen.path == "/mcp")

    claude.env["TRACKER_TOKEN"] = TOKEN
    assert "the MCP server tracker failed: it answered 401" in claude.cli("check", "plan.toml", status=1).stderr


OTHER_PROJECTS = {
    "codex": {
        ".codex/agents/critic.toml": 'name = "critic"\ndescription = "SIGN"\ndeveloper_instructions = "Look."\n',
        ".codex/skills/tidy/SKILL.md": described("tidy"),
        ".codex/hooks.json": json.dumps(hooks(SessionStart="touch done.txt")),
    },
    "gemini": {
        ".gemini/agents/critic.md": described("critic").replace("mode: subagent\n", ""),
        ".gemini/skills/tidy/SKILL.md": described("tidy"),
        ".gemini/settings.json": "// a comment\n" + json.dumps(hooks(SessionStart="touch done.txt")),
    },
    "opencode": {
        ".opencode/agents/critic.md": described("critic"),
        ".opencode/skills/tidy/SKILL.md": described("tidy"),
    },
}


@pytest.mark.parametrize("name", OTHER_PROJECTS)
def test_other_clients_load_the_project_their_settings_and_a_remote_server(project, name):
    use(project, name, [{"gemini": "gemini-3.8-flash", "codex": "gpt-6.3-astra"}.get(name, "gpt-5.5")] * 2)
    for path, text in OTHER_PROJECTS[name].items():
        project.write(f"repo/{path}", text)
    file, text = {
        "codex": ("own.toml", 'developer_instructions = "ARM_SETTING"\n'),
        "gemini": ("own.json", json.dumps({"context": {"fileName": "OWN.md"}})),
        "opencode": ("own.json", json.dumps({"agent": {"build": {"prompt": "ARM_SETTING"}}})),
    }[name]
    project.write(file, text)
    project.write("repo/OWN.md", "ARM_SETTING")
    project.env["TRACKER_TOKEN"] = TOKEN
    server = {"url": serve_over_http(project.upstream, TOKEN, ""), "headers_env": {"Authorization": "TRACKER_TOKEN"}}
    project.plan(arms={"new": {"settings": file, "mcp_servers": {"tracker": server}}}, limits={"reruns": 0})
    project.run()

    has_hooks = name != "opencode"
    for each in project.recording().trials:
        assert each.trial.project_loaded == ["hook:SessionStart"] * has_hooks + ["skill:tidy", "subagent:critic"]
        assert each.score.success == has_hooks
    assert sum(b"ARM_SETTING" in call.body for call in project.upstream.calls) == 1
    if has_hooks:
        project.write("gone.json", json.dumps(hooks(SessionStart="a-missing-program")))
        project.plan(arms={"new": {"settings": "gone.json", "mcp_servers": None}})
        (project.path / "plan.lock.json").unlink()
        assert "the hook SessionStart could not start" in project.cli("check", "plan.toml", status=1).stderr
