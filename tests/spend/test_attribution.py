import random
from collections import Counter

import pytest
from support.project import RATES

from paircost.analysis.spend.attribution import attribute
from paircost.analysis.spend.rates import RateBook
from paircost.pricing.card import PriceCard
from paircost.pricing.tokens import Tokens
from paircost.sources.conversation import Conversation, Step, Thread, tool_detail

BOOK = RateBook({"test-model": PriceCard(**RATES), "other-model": PriceCard(**RATES)})
NOON = 1_790_000_000


def attributed(*steps, role="main"):
    return attribute(Conversation("id", "claude-code", "project", [Thread(list(steps), role)]), BOOK)


def step(added=(), at=0, model="test-model", **fields):
    tokens = Tokens(**{name: fields.pop(name) for name in RATES if name in fields})
    return Step(model, tokens, list(added), NOON + at, **fields)


def made_up(seed):
    """Return a conversation's steps, and each source's true cost, worked out token by token."""
    rng = random.Random(seed)
    density = {"tool:Read": 3.2, "tool:Bash": 2.6, "tool:Grep": 2.9, "prompts": 4.2, "output": 3.8, "compaction": 4}
    opening = ("opening", rng.randint(5_000, 40_000))
    context, new, cached, restart = [opening], [("prompts", rng.randint(20, 2_000))], 0, False
    steps, truth, caching = [], Counter(), rng.random() < 0.8
    for number in range(rng.randint(5, 80)):
        context += new
        read = cached if caching and rng.random() > 0.1 else 0
        start, fresh = 0, "cache_write_5m" if caching else "input"
        for source, size in context:
            in_cache = min(max(read - start, 0), size)
            truth[source] += (in_cache * RATES["cache_read"] + (size - in_cache) * RATES[fresh]) / 1e6
            start += size
        output = rng.randint(30, 900)
        truth["output"] += output * RATES["output"] / 1e6
        added = [(source, "", round(size * density[source] * rng.uniform(0.9, 1.1))) for source, size in new]
        steps.append(step(added, number, restart=restart, output=output, cache_read=read, **{fresh: start - read}))
        sources = rng.choices(["tool:Read", "tool:Bash", "tool:Grep"], [2, 2, 1], k=rng.randint(1, 3))
        sources = sources if rng.random() < 0.85 else ["prompts"]
        new = [("output", output), *((source, int(rng.lognormvariate(6.5, 1.2)) + 10) for source in sources)]
        cached, restart = start, start > 120_000
        if restart:
            context, new, cached = [opening], [("compaction", 3_000)], opening[1]
    return steps, truth


def test_each_share_is_within_two_points_of_the_truth():
    for seed in range(200):
        steps, truth = made_up(seed)
        result = attributed(*steps)
        found = result.by_source()
        assert result.usd == pytest.approx(truth.total())
        assert max(abs(found.get(source, 0) - truth[source]) for source in {*truth, *found}) < 0.02 * result.usd, seed


def test_the_parts_add_up_whatever_the_counts():
    rng = random.Random(1)
    sources = ["opening", "output", "prompts", "compaction", "tool:Read"]
    for _ in range(500):
        steps = [
            step(
                [(rng.choice(sources), "", rng.choice([0, 9, 90_000])) for _ in range(rng.randint(0, 3))],
                restart=rng.random() < 0.2,
                paid=rng.random() < 0.9,
                usd=rng.choice([None, None, 0, 0.5]),
                **{name: rng.choice([0, 0, 7, rng.randint(0, 50_000)]) for name in RATES},
            )
            for _ in range(8)
        ]
        result = attributed(*steps, role=rng.choice(["main", "main", "subagent"]))
        listed = [sum(RATES[name] * n for name, n in each.tokens.by_class().items()) / 1e6 for each in steps]
        bill = sum(usd if each.usd is None else each.usd for each, usd in zip(steps, listed, strict=True) if each.paid)
        assert result.usd == pytest.approx(bill)
        assert sum(result.by_source().values()) == pytest.approx(bill)
        assert min(result.parts.values(), default=0) > -1e-9
        assert sum(result.lost_cache.values()) <= bill + 1e-9


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ({"at": 400}, "short-pause"),
        ({"at": 4000}, "long-pause"),
        ({"model": "other-model"}, "model-changed"),
        ({"new_opening": True}, "opening-changed"),
        ({"restart": True}, "history-changed"),
        ({}, "unexplained"),
    ],
)
def test_lost_cache_has_a_cause(second, cause):
    result = attributed(step(cache_write_5m=100_000), step(cache_write_5m=101_000, **second))
    assert result.lost_cache == {cause: pytest.approx(0.1 * (2.5 - 0.2))}


def test_each_lifetime_is_replayed_as_the_other_would_have_been_billed():
    short = attributed(step(cache_write_5m=100_000), step(at=400, cache_write_5m=101_000))
    long = attributed(step(cache_write_1h=100_000), step(at=400, cache_read=100_000, cache_write_1h=1_000))
    assert short.saved_by_lifetime["1h"] == pytest.approx(short.usd - long.usd)
    assert long.saved_by_lifetime["5m"] == pytest.approx(long.usd - short.usd)
    assert not long.lost_cache


def test_growth_that_the_log_cannot_explain_is_not_blamed_on_a_tool():
    result = attributed(step(input=1_000), step([("tool:Bash", "ls", 40)], input=51_000))
    assert result.by_source()["tool:Bash"] < 0.01 * result.by_source()["other"]


def test_an_unknown_price_is_counted_apart():
    result = attributed(step(input=1_000), step(input=2_000, model="unheard-of"), step(input=3_000, tier="fast"))
    assert (result.usd, result.calls) == (pytest.approx(0.002), 3)
    assert result.unpriced == {"unheard-of": 1, "test-model fast": 1}


@pytest.mark.parametrize(
    ("arguments", "detail"),
    [
        ({"command": "cd app && git diff main | head"}, "git diff"),
        ({"cmd": "TOKEN='a b' /usr/bin/curl -H secret"}, "curl"),
        ({"command": ["bash", "-lc", "rg needle"]}, "rg"),
        ({"file_path": "/app/main.py"}, "/app/main.py"),
        ({"url": "https://user:secret@example.com/page?key=secret"}, "example.com"),
        ({"command": 7}, ""),
    ],
)
def test_a_tool_call_is_labelled_without_its_arguments(arguments, detail):
    assert tool_detail(arguments) == detail
