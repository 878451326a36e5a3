"""The real Claude Code binary, against the rehearsal provider."""

import json
import sys

import pytest
from support.clients import MCP_SERVER, MODEL, requests_of, write_plugin
from support.project import REAL_KEY

from paircost.rehearsal.script import Script, ToolCall

pytestmark = pytest.mark.heavy  # the real clients

TESTS = "import unittest\nfrom add import add\nclass T(unittest.TestCase):\n    def test(self): assert add(2, 3) == 5\n"


def test_a_test_fix_task_in_two_arms_costs_what_the_client_says(claude):
    claude.write("repo/add.py", "def add(a, b):\n    return a - b\n")
    claude.write("repo/test_add.py", TESTS)
    claude.write("hidden/test_add.py", TESTS)
    claude.write("solve.sh", "#!/bin/sh\nprintf 'def add(a, b):\\n    return a + b\\n' > add.py\n")
    gates = [{"name": "tests", "run": [sys.executable, "-m", "unittest"]}]
    claude.plan(
        design={"pairs": 4, "warmup": 1, "concurrency": 2},
        arms={"new": {"model": "claude-sonnet-5-6", "cache_ttl": "1h"}},
        workloads={"fix": {"oracle": "hidden", "solution": "solve.sh", "gates": gates}},
    )
    claude.run("--rehearse", "--out", claude.results)

    trials = claude.trials()
    assert [trial["role"] for trial in trials] == ["warmup"] * 2 + ["measured"] * 8
    for trial in trials:
        assert trial["valid"] and trial["success"] and trial["rehearsal"]
        assert trial["cost_usd"] > 0
        assert trial["cost_usd"] == pytest.approx(trial["client_cost_usd"], abs=1e-6)
        assert trial["cache_read"] > 0
        assert (trial["cache_write_1h"] > 0, trial["cache_write_5m"] > 0) == (
            trial["arm"] == "new",
            trial["arm"] != "new",
        )
    for arm in ("plain", "new"):
        assert len({str(each.trial.fingerprint) for each in claude.recording().trials if each.trial.arm == arm}) == 1
    assert claude.upstream.seen == []


def test_only_the_fixtures_own_instructions_reach_the_model(claude):
    hook = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "echo LEAKED_HOOK"}]}]}}
    server = {"mcpServers": {"leaked_server": {"command": "true"}}}
    for place in ("../home/.claude", "../tmp", "../tmp/.claude", "."):
        claude.write(f"{place}/CLAUDE.md", "LEAKED_MEMORY")
        claude.write(f"{place}/AGENTS.md", "LEAKED_FOR_ANY_AGENT")
        for name in ("skills/above/SKILL.md", "agents/above.md", "commands/order.md", "rules/above.md"):
            claude.write(f"{place}/{name}", "---\nname: above\ndescription: LEAKED_PART\n---\nLEAKED_TEXT\n")
        claude.write(f"{place}/settings.json", json.dumps(hook))
        claude.write(f"{place}/.mcp.json", json.dumps(server))
    claude.write("repo/CLAUDE.md", "The fixture's own rule.")
    claude.write("repo/.mcp.json", json.dumps(server))
    off_the_meter = {"env": {"ANTHROPIC_BASE_URL": f"{claude.upstream.url}/leaked", "CLAUDE_CODE_USE_BEDROCK": "1"}}
    off_the_meter["env"]["CLAUDE_CODE_EFFORT_LEVEL"] = "max"
    claude.write("repo/.claude/settings.json", json.dumps(off_the_meter | {"apiKeyHelper": "echo another-key"}))
    claude.env |= {"ANTHROPIC_MODEL": "leaked-model", "CLAUDE_CONFIG_DIR": str(claude.root / "home" / ".claude")}
    claude.plan(arms={"new": {"effort": "low"}}, workloads={"fix": {"prompt": "--help $(touch leaked)"}})
    claude.run()

    for arm, sent in requests_of(claude).items():
        assert "The fixture's own rule." in sent
        assert "--help $(touch leaked)" in sent
        assert "LEAKED" not in sent and "leaked_server" not in sent
        assert f'"effort":"{"low" if arm == "new" else "medium"}"' in sent
        assert '"name":"ToolSearch"' in sent
    assert {(call.path, call.headers["x-api-key"], call.json["model"]) for call in claude.upstream.calls} == {
        ("/v1/messages?beta=true", REAL_KEY, MODEL)
    }
    assert all(trial["success"] for trial in claude.trials())
    assert not any("leaked_server" in path.read_text() for path in claude.results.glob("trials/*/stdout.txt"))


def test_agents_md_is_read_where_there_is_no_claude_md(claude):
    claude.write("repo/AGENTS.md", "A rule for any agent.")
    claude.write("../tmp/AGENTS.md", "LEAKED")
    claude.plan(arms={"new": {"load_project": False}})
    claude.run()
    assert all(
        sent.count("A rule for any agent.") == 2 and "LEAKED" not in sent for sent in requests_of(claude).values()
    )


def test_a_subscription_gets_a_stand_in_of_the_same_kind(claude):
    token = "sk-ant-oat01-made-up-subscription"
    claude.env["CLAUDE_CODE_OAUTH_TOKEN"] = token
    claude.both_arms(key_env=None)
    result = claude.run()

    for call in claude.upstream.calls:
        assert call.headers["authorization"] == f"Bearer {token}"
        assert "x-api-key" not in call.headers
        assert "oauth-2025-04-20" in call.headers["anthropic-beta"]
        assert b'"ttl":"1h"' in call.body
    assert {(each.trial.subscription, each.trial.cache_ttl) for each in claude.recording().trials} == {(True, "1h")}
    assert "list-price equivalent" in " ".join(result.stdout.split())


def test_follow_ups_resume_the_session_and_its_total_is_not_counted_twice(claude):
    claude.plan(workloads={"fix": {"follow_ups": ["Second prompt.", "Third prompt."]}})
    claude.both_arms(cost="client")
    claude.run("--smoke")

    assert all(prompt in claude.upstream.calls[-1].body.decode() for prompt in ("Fix it.", "Second", "Third"))
    trials = claude.trials()
    assert [trial["role"] for trial in trials] == ["smoke", "smoke", "measured", "measured"]
    for trial in trials:
        assert (trial["turns"], trial["cost_basis"]) == (4, "client")
        assert trial["cost_usd"] == pytest.approx(trial["meter_cost_usd"], abs=1e-9)


def test_a_client_stopped_before_its_total_has_the_meters_cost(claude):
    claude.upstream.default = Script(("touch done.txt; sleep 60",))
    claude.plan(limits={"trial_timeout_s": 6})
    claude.both_arms(cost="client")
    claude.run()
    for trial in claude.trials():
        assert (trial["ending"], trial["success"], trial["client_cost_usd"]) == ("timeout", True, None)
        assert trial["cost_usd"] == trial["meter_cost_usd"] > 0


def test_a_subagents_calls_are_priced_at_their_own_model(claude):
    task = {"description": "look", "prompt": "Look.", "subagent_type": "general-purpose", "model": "haiku"}
    claude.upstream.default = Script((ToolCall("Agent", task), "touch done.txt"))

    async def subagent_answers_at_once(request, _seen):
        if "x-claude-code-agent-id" in request.headers:
            return await claude.upstream.play(request, Script())
        return None

    claude.upstream.answer = subagent_answers_at_once
    claude.run()
    for each in claude.recording().trials:
        assert each.counts
        assert {(call.usage[0].model, call.subagent) for call in each.calls} == {
            (MODEL, False),
            ("claude-haiku-5-5", True),
        }
        assert float(each.trial.cost_usd) == pytest.approx(float(each.trial.client_cost_usd), abs=1e-6)


def test_a_plugins_skill_hook_and_tool_fire_in_its_arm_alone(claude):
    write_plugin(claude)
    tool = "mcp__plugin_kit_lookup__find"
    load = ToolCall("ToolSearch", {"query": f"select:{tool}"})
    claude.upstream.default = Script((ToolCall("Skill", {"skill": "kit:tidy"}), load, ToolCall(tool, {})))
    claude.run()

    sent = requests_of(claude)
    for sign in ("SKILL_FIRED", "HOOK_FIRED", "MCP_TOOL_FIRED"):
        assert sign in sent["new"] and sign not in sent["plain"]
    uses = {each.trial.arm: each.trial.treatment_uses for each in claude.recording().trials}
    assert uses == {"new": {"plugin:kit": 3}, "plain": {}}


def test_a_server_a_skill_and_instructions_are_given_to_their_arm_alone(claude):
    claude.write("server.py", MCP_SERVER)
    claude.write("skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidy up.\n---\nSKILL_FIRED\n")
    claude.write(
        "terse.md", "<!-- a comment that is longer than any line of the rule -->\nAnswer in one line, please.\n"
    )
    servers = {"lookup": {"command": sys.executable, "args": ["server.py"]}}
    claude.plan(arms={"new": {"mcp_servers": servers, "skills": ["skills/tidy"], "instructions": ["terse.md"]}})
    load = ToolCall("ToolSearch", {"query": "select:mcp__lookup__find"})
    claude.upstream.default = Script((ToolCall("Skill", {"skill": "tidy"}), load, ToolCall("mcp__lookup__find", {})))
    claude.run()

    sent = requests_of(claude)
    for sign in ("SKILL_FIRED", "MCP_TOOL_FIRED", "Answer in one line"):
        assert sign in sent["new"] and sign not in sent["plain"]
    assert claude.recording().trials[0].trial.treatment_uses == {"mcp:lookup": 1, "skill:tidy": 1}


def test_a_plugin_whose_server_fails_is_not_the_declared_arm(claude):
    write_plugin(claude, server_program="false")
    claude.plan(limits={"reruns": 0})
    assert "the MCP server plugin:kit:lookup is failed" in claude.run(status=3).stderr
    assert claude.reasons() == ["arm_unresolved"]


def test_a_plugin_whose_hook_cannot_start_is_not_the_declared_arm(claude):
    write_plugin(claude)
    hook = {"type": "command", "command": "${CLAUDE_PLUGIN_ROOT}/server.py"}
    claude.write("plugin/hooks/hooks.json", json.dumps({"hooks": {"PreToolUse": [{"hooks": [hook]}]}}))
    claude.plan(limits={"reruns": 0})
    assert "the hook PreToolUse:Bash could not start" in claude.run(status=3).stderr


def test_a_treatment_that_the_client_blocks_is_not_the_declared_arm(claude):
    claude.write("skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidy up.\n---\nTidy.\n")
    blocked = {"skills": ["skills/tidy"], "args": ["--disallowedTools", "Skill"]}
    claude.plan(arms={"new": blocked}, limits={"reruns": 0})
    assert "skill:tidy did not load" in claude.run(status=3).stderr
