"""Each real client's conversation, through a subagent and a compaction, as the meter keeps it."""

import json
import re
from collections import Counter
from dataclasses import replace

import pytest
from support.clients import add_ripgrep
from support.project import RATES, Project, need_client
from support.upstream import Upstream

from paircost.rehearsal.script import Script, ToolCall

ERRAND = {"description": "look", "prompt": "Look around."}
CASES = {
    "claude-code": ("claude-opus-5-5", ToolCall("Agent", ERRAND | {"run_in_background": False})),
    "codex": ("gpt-5.5", ToolCall("multi_agent_v1.spawn_agent", {"message": ERRAND["prompt"]})),
    "gemini": ("gemini-3.8-flash", ToolCall("invoke_agent", {"agent_name": "generalist", "prompt": ERRAND["prompt"]})),
    "opencode": ("gpt-5.5", ToolCall("task", ERRAND | {"subagent_type": "general"})),
}
SUMMARY = "<summary><state_snapshot>Fix it: we have counted, and nothing is fixed yet.</state_snapshot></summary>"
ASKS_FOR_A_SUMMARY = re.compile(
    "detailed summary|CONTEXT CHECKPOINT|new <state_snap|Critically eval|summarization agent"
)
FILLS_THE_CONTEXT = "echo full"


class Scripted(Upstream):
    """Plays the main steps in turn, whatever history a request has left."""

    steps = iter(())

    def turn(self, dialect, model, request, script):
        messages = request.get("messages") or request.get("input") or request.get("contents")
        if ASKS_FOR_A_SUMMARY.search(json.dumps([messages[0], messages[-1]])):
            return super().turn(dialect, model, request, Script((), SUMMARY))
        if "Fix it" not in json.dumps(messages):
            return super().turn(dialect, model, request, Script(("ls",), "Looked."))
        step = next(self.steps, None)
        turn = super().turn(dialect, model, request, Script((step,) * 99 if step else ()))
        return replace(turn, tokens=replace(turn.tokens, input=980_000)) if step == FILLS_THE_CONTEXT else turn


@pytest.mark.heavy
@pytest.mark.parametrize("client", CASES)
def test_subagents_and_compaction_are_told_apart_and_the_sources_add_up(tmp_path, client):
    need_client(client.removesuffix("-code"))
    model, spawn = CASES[client]
    with Scripted() as upstream:
        project = Project(tmp_path, upstream)
        add_ripgrep(project)
        project.plan(arms={"new": {"agent": client, "model": model, "command": None, "env": None}})
        project.plan(design={"pairs": 1}, limits={"cap_usd": 100, "trial_timeout_s": 200}, prices={model: RATES})
        project.plan(workloads={"fix": {"follow_ups": ["Go on."]}})
        answer_all = upstream.answer

        async def answer(request, seen):
            return await answer_all(request, seen) if b"test-model" in seen.body else None

        upstream.answer = answer
        upstream.steps = iter(["seq 2000", spawn, "sleep 2", None, FILLS_THE_CONTEXT, "touch done.txt"])
        project.run()
    (trial,) = (each for each in project.trials() if each["arm"] == "new")
    steps = json.loads(project.cli("show", project.results, trial["trial"], "--json").stdout)["steps"]
    roles = Counter(step["role"] for step in steps)
    assert (roles["main"], roles["compaction"], roles["side"]) == (7, 1 + (client == "gemini"), 0)
    assert all(
        ("ls" in str(step["reply"]) or "Looked" in str(step["reply"])) for step in steps if step["role"] == "subagent"
    )
    assert any(part["kind"] == "tool_result" and "\n1999\n" in part["text"] for part in steps[1]["sent"])
    sources = project.report()["by_source"][0]["sources"]
    spent = {source["source"]: source["arm"] for source in sources if source["arm"]}
    assert sum(spent.values()) == pytest.approx(trial["cost_usd"])
    assert spent["subagents"] == pytest.approx(sum(step["cost_usd"] for step in steps if step["role"] == "subagent"))
    assert spent.keys() >= {"opening", "compaction", f"tool:{steps[0]['reply'][0]['name']}"}
