"""An arm behind a gateway that the meter cannot see past."""

from types import SimpleNamespace

import pytest
from support.project import RATES
from support.upstream import message

from paircost.plan.schema import Arm
from paircost.runner.gateway.visibility import may_hide_calls

LOCAL = "http://localhost:4000"


@pytest.fixture
def routed(project):
    """The arm `new` is routed to a model at 60% of the price, and its second call is a cache hit."""

    def answer(_number, seen):
        reply = message(seen.json["model"])
        if seen.json["arm"] == "new":
            reply.headers["x-litellm-model-name"] = "anthropic/small"
            reply.headers.update({"x-litellm-cache-key": "eaf4"} if "again" in seen.json else {})
        return reply

    project.upstream.answer_calls(answer)
    project.agent("call(); call(again=True); solve()")
    project.plan(design={"pairs": 1}, prices={"small": {"input": 1.2, "output": 6}})
    return project


def test_routing_and_cache_hits_count_and_the_headline_says_whose_side_it_is(routed):
    printed = " ".join(routed.run().stdout.split())
    assert {each["arm"]: each["cost_usd"] for each in routed.trials()} == {"plain": 0.006, "new": 0.0018}
    assert "This is the client's side only: the upstream of new may" in printed
    routed.cli("publish", routed.results, "bundle")
    routed.cli("verify", "bundle")
    report = routed.report("bundle")
    assert report["client_side_only"] == ["new"]
    assert any("answered 1 of 2 calls from its own cache" in each["message"] for each in report["findings"])


def test_routing_may_not_replace_a_model_that_is_being_compared(routed):
    routed.plan(arms={"new": {"model": "other"}}, prices={"other": RATES})
    assert "small answered every call for other" in routed.run(status=3).stderr


@pytest.mark.parametrize(
    ("upstream", "baselines", "usd", "expected"),
    [
        (None, None, 1, False),
        ("https://api.anthropic.com", None, 1, False),
        ("https://openrouter.ai/api/v1", None, 1, False),
        ("https://gateway.example.com", "https://gateway.example.com", 1, True),
        (LOCAL, None, 1, True),
        (LOCAL, LOCAL, 1, False),
        (LOCAL, None, 0, False),
    ],
)
def test_which_upstreams_may_hide_calls(upstream, baselines, usd, expected):
    arms = [Arm(agent="shell", model="m", upstream=each) for each in (upstream, baselines)]
    assert may_hide_calls(arms[0], arms, SimpleNamespace(calls=[], settled_usd=usd)) is expected
