"""A trial step by step: `paircost show`, its threads, and its cost by source."""

import json

import pytest
from support.project import REAL_KEY

from paircost.pricing.tokens import Tokens, Usage
from paircost.record.rows import Call, CallState
from paircost.record.transcript import Exchange, Part, Transcript
from paircost.rehearsal.script import Script
from paircost.sources.trial_steps import steps_of

SUMMARY = "<summary>We read a.py, and found the fault.</summary>"
PARTS = {
    "T": Part("tool", "{}", "bash"),
    "S": Part("system", "You code."),
    "Z": Part("system", "You do something else."),
    "u": Part("user", "Fix it."),
    "v": Part("user", "Look around."),
    "q": Part("user", "Sum it up."),
    "c": Part("tool_call", "{}", "bash", "1"),
    "r": Part("tool_result", "a.py", id="1"),
    "d": Part("tool_call", "{}", "task", "2"),
    "e": Part("tool_result", "Looked.", id="2"),
    "s": Part("assistant", SUMMARY),
    "m": Part("user", "So far: We read a.py, and found the fault."),
    "a": Part("assistant", "Done."),
}


def roles(*calls):
    """Each call is `TOOLS SYSTEM MESSAGES REPLY`, in letters of PARTS, with `-` for none."""
    numbers = [[[list(PARTS).index(each) for each in word.strip("-")] for word in call.split()] for call in calls]
    exchanges = [Exchange(str(at), *sections) for at, sections in enumerate(numbers)]
    done = {"trial_id": "t", "state": CallState.COMPLETE, "usage": [Usage("m", Tokens(1))]}
    steps = steps_of([Call(id=each.call_id, **done) for each in exchanges], Transcript([*PARTS.values()], exchanges))
    return " ".join(step.role + "!" * step.restart for step in steps)


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        (["- Z u a", "T S u c", "T S ucr a"], "side main main"),  # a title
        (["T S u d", "T Z v c", "T Z vcr a", "T S ude a"], "main subagent subagent main"),
        (["T S u a", "T Z v a"], "main main"),  # one agent after another
        (["T S u c", "T S ucrq s", "T S m a"], "main compaction main!"),  # as Claude Code and Codex do it
        (["T S u c", "- Z v s", "T S qs a"], "main compaction main!"),  # as opencode does
        (["T S u c", "- Z v s", "- Z sq s", "T S m a"], "main compaction compaction main!"),  # as Gemini CLI does
        (["T S u c", "T S ucr d", "T S ude a"], "main main main!"),  # a proxy dropped old results
        (["T S u c", "- Z ucrq a", "T S ucr a"], "main side main"),  # a check on the conversation so far
    ],
)
def test_calls_are_sorted_into_threads_by_what_they_share(calls, expected):
    assert roles(*calls) == expected


def test_show_prints_each_step_with_its_cost_and_a_bundle_has_none_of_it(project):
    project.use_client("shell", "test-model")
    steps = ("printf 'CANARY \\033[2J'; echo $OPENAI_API_KEY", "seq 100", "touch done.txt")
    project.upstream.default = Script(steps, "All done.")
    project.plan(design={"pairs": 1})
    project.run()
    trial = project.trials()[0]
    shown = json.loads(project.cli("show", project.results, trial["trial"], "--json").stdout)
    assert sum(step["cost_usd"] for step in shown["steps"]) == pytest.approx(trial["cost_usd"])
    assert [json.loads(step["reply"][0]["text"])["command"] for step in shown["steps"][:3]] == list(steps)
    assert [(part["kind"], part["name"]) for part in shown["steps"][1]["sent"]] == [("tool_result", "bash")]
    text = project.cli("show", project.results, trial["trial"][:6]).stdout
    for wanted in ("User: Fix it.", "CANARY \\x1b[2J[hidden]", "Calls bash: seq 100", "Model: All done.", "4 steps, $"):
        assert wanted in text
    assert "    99\n" not in text
    assert "    99\n" in project.cli("show", project.results, trial["trial"], "--full").stdout
    assert REAL_KEY not in text

    project.cli("publish", project.results, "bundle")
    project.cli("verify", "bundle")
    assert not any("CANARY" in file.read_text() for file in (project.path / "bundle").iterdir())
    assert "not a results folder" in project.cli("show", "bundle", trial["trial"], status=2).stderr
    assert "is no trial" in project.cli("show", project.results, "nope", status=2).stderr
    assert "could be" in project.cli("show", project.results, "", status=2).stderr
    (project.results / "trials" / trial["trial"] / "transcript.jsonl").unlink()
    assert "no transcript" in project.cli("show", project.results, trial["trial"]).stdout
