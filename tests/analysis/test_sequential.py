import numpy as np
import pytest
from analysis.made_frames import CHEAP, PLAIN, plan_of, run, table, trial_rows
from hypothesis import given
from hypothesis import strategies as st

from paircost.analysis.analyse import Choices, analyse
from paircost.analysis.intervals import Units, change
from paircost.analysis.looks import interim_looks
from paircost.analysis.sequential import interval_alpha
from paircost.plan.design import Design
from paircost.runner.scheduling.outcomes import PairOutcome, replay_pairs
from paircost.sources.registration import Registration

pytestmark = pytest.mark.filterwarnings("error")

ALONE = {"stopping": "sequential", "success_rule": "any-lower"}
SEQUENTIAL = Design(**ALONE)
CLEAR = list(zip(PLAIN * 10, CHEAP * 10, strict=True))


def stopping_pair(design, planned, costs, successes, repeats=1):
    """The pair after which a run stops one workload, given a row for each pair so far."""
    size = (planned // repeats, repeats) if repeats > 1 else (1, planned)
    pairs = {
        ("w", at + 1): PairOutcome(
            str(at // repeats), {str(arm): each for arm, each in enumerate(zip(*row, strict=True))}
        )
        for at, row in enumerate(zip(costs, successes, strict=False))
    }
    found = replay_pairs(Registration(baseline="0", design=design, sizes={"w": size}), pairs)
    return found.rounds[-1].last_pairs["w"] if found.stopped else None


def test_where_the_looks_fall():
    assert interim_looks(11) == [4, 6, 8, 10]
    assert interim_looks(40) == [4, 6, 8, 10, 12, 14, 16, 20, 24, 30, 36]
    assert interim_looks(4) == []


def test_a_clear_answer_stops_at_a_look_and_not_before():
    passed = [[True, True]] * 80
    assert [stopping_pair(SEQUENTIAL, 16, CLEAR[:n], passed[:n]) for n in (0, 3, 4, 5, 16)] == [None, None, 4, 4, 4]
    assert stopping_pair(Design(), 16, CLEAR[:4], passed[:4]) is None


def test_every_arm_must_be_clear():
    costs = [(plain, cheap, plain) for plain, cheap in CLEAR]
    assert stopping_pair(SEQUENTIAL, 80, costs, [[1, 1, 1]] * 80) is None


def test_a_success_margin_must_be_settled_too():
    design = Design(**ALONE, success_margin_pct=25)
    assert stopping_pair(design, 80, CLEAR, [[1, 1]] * 80) == 24
    assert stopping_pair(design, 80, CLEAR, [[1, 0]] * 80) == 14
    assert stopping_pair(design, 80, CLEAR, [[1, None]] * 80) is None


def test_equivalence_is_a_clear_answer():
    costs, passed = list(zip(PLAIN * 10, PLAIN[::-1] * 10, strict=True)), [[1, 1]] * 80
    assert stopping_pair(SEQUENTIAL, 80, costs, passed) is None
    assert stopping_pair(Design(**ALONE, equivalence_margin_pct=10), 80, costs, passed) < 30


@given(st.integers(0, 10_000), st.integers(2, 3), st.integers(1, 3), st.integers(2, 24), st.sampled_from([None, 50.0]))
def test_the_runner_and_the_report_stop_at_the_same_pair(seed, arms, repeats, tasks, margin):
    random, pairs, names = np.random.default_rng(seed), tasks * repeats, ["plain", "a", "b"][:arms]
    costs = random.lognormal(0, 0.15, (pairs, arms)) * [1, 0.7, 1.4][:arms]
    passed = random.choice([1, 0, np.nan], costs.shape, p=[0.9, 0.05, 0.05])
    plan = plan_of({"w": {"tasks": "x", "repeats": repeats}}, names, **ALONE, success_margin_pct=margin)
    rows = trial_rows("w", repeats, dict(zip(names, passed.T, strict=True)), **dict(zip(names, costs.T, strict=True)))
    stop = stopping_pair(plan.design, pairs, costs.tolist(), passed.tolist(), repeats)
    everything = analyse(run(plan, rows, {"w": tasks}), Choices())
    stopped = analyse(run(plan, [row for row in rows if row["pair"] <= (stop or pairs)], {"w": tasks}), Choices())
    assert everything.workloads[0]["used_pairs"] == (stop or pairs)
    assert everything.workloads[0]["stopped_early"] == stopped.workloads[0]["stopped_early"] == (stop is not None)
    assert (everything.comparisons, everything.arms) == (stopped.comparisons, stopped.arms)


def test_a_run_takes_no_look_while_an_earlier_pair_is_missing():
    rows = [row for row in trial_rows(plain=PLAIN, cheap=CHEAP) if row["pair"] != 2]
    (progress,) = analyse(run(plan_of({"w": {}}, **ALONE), rows), Choices()).workloads
    assert (progress["stopped_early"], progress["used_pairs"], progress["planned_pairs"]) == (False, 7, 12)


def test_a_workload_that_stops_early_keeps_its_weight_in_the_pooled_row():
    frame = table(trial_rows("a", plain=[1] * 8, cheap=[0.5] * 8), trial_rows("b", plain=[1] * 8, cheap=[1] * 8))
    analysis = analyse(frame, Choices(**ALONE))
    assert [row["n"] for row in analysis.comparisons] == [4, 8]
    assert analysis.pooled[0]["change_pct"] == pytest.approx(-25)


@pytest.mark.parametrize("pairs", [6, 16])
def test_the_boundary_spends_five_percent_over_all_looks(pairs):
    design = Design(**ALONE, interval="paired-t")
    (alpha,) = interval_alpha(design, np.array([pairs]), np.array([1]))
    baseline, arm = np.random.default_rng(0).normal(10, 1, (2, 60_000, pairs))
    at_each_look = [
        change(Units.of_rows(baseline[:, :look], arm[:, :look]), "paired-t", alpha).excludes_zero
        for look in [*interim_looks(pairs), pairs]
    ]
    assert np.any(at_each_look, axis=0).mean() == pytest.approx(0.05, abs=0.003)


def test_the_pooled_row_is_free_of_the_bias_of_many_early_stops():
    plain, cheap = np.random.default_rng(0).lognormal(0, 0.25, (2, 400, 16))
    frame = table(*(trial_rows(str(at), plain=plain[at], cheap=0.7 * cheap[at]) for at in range(400)))
    (pooled,) = analyse(frame, Choices(**ALONE)).pooled
    assert pooled["n"] == 1600
    assert -33 < pooled["interval_pct"][0] < -30 < pooled["interval_pct"][1] < -27
