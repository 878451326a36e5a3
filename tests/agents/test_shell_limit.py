"""The built-in agent's limit on a reply."""

from support.project import RATES
from support.upstream import error

from paircost.rehearsal.script import Script


def test_a_call_reserves_only_its_limit_and_a_refused_limit_is_dropped(project):
    project.use_client("shell", "test-model")
    project.upstream.default = Script(("touch done.txt",))
    new = {"model": "gpt-5", "max_output_tokens": 500}
    project.plan(design={"pairs": 1}, arms={"new": new}, prices={"gpt-5": RATES})

    async def answer(_request, seen):
        return error(400, "max_tokens is too large") if b'"max_tokens"' in seen.body else None

    project.upstream.answer = answer
    project.run()
    limits = [{key: n for key, n in seen.json.items() if "tokens" in key} for seen in project.upstream.calls]
    assert limits == [*[{"max_completion_tokens": 500}] * 2, {"max_tokens": 16_384}, {}, {}]
    trials = {each.trial.arm: each for each in project.recording().trials}
    assert all(each.score.success for each in trials.values())
    assert max(call.reserved_usd for call in trials["new"].calls) < 0.02
