import csv
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from paircost.analysis.groups import Groups
from paircost.analysis.intervals import Units, change, success_difference, units_to_show_margin, usd_per_success

pytestmark = pytest.mark.filterwarnings("error")

cost = st.just(0.0) | st.floats(1e-6, 1e4)
pairs = st.lists(st.tuples(cost, cost), min_size=3, max_size=30).filter(
    lambda rows: all(map(any, zip(*rows, strict=True)))
)


def units(rows):
    baseline, arm = np.array(rows, dtype=float).T
    return Units.of_rows(baseline[None], arm[None])


def test_paired_t_is_the_textbook_formula():
    # Differences -2, -3, -1, -2: mean -2, standard error 0.40825, t(3) 3.18245, baseline mean 10.
    found = change(units([(10, 8), (12, 9), (8, 7), (10, 8)]), "paired-t")
    assert [found.value[0], *found.bounds[0]] == pytest.approx([-20, -32.9923, -7.0077], abs=1e-4)
    assert found.verdict[0] == "less"


@given(pairs)
def test_ratio_interval_holds_the_same_estimate_and_stays_above_minus_100(rows):
    ratio, paired_t = change(units(rows), "ratio"), change(units(rows), "paired-t")
    assert ratio.value[0] == paired_t.value[0]
    assert -100 <= ratio.low[0] <= ratio.value[0] <= ratio.high[0] < np.inf


@given(pairs, st.floats(1e-3, 1e3))
def test_ratio_interval_depends_on_neither_currency_nor_order(rows, rate):
    converted = [(baseline * rate, arm * rate) for baseline, arm in reversed(rows)]
    assert change(units(converted), "ratio").bounds == pytest.approx(change(units(rows), "ratio").bounds, 1e-4, 1e-4)


@given(pairs)
def test_swapping_the_arms_mirrors_the_verdict(rows):
    forward, back = (change(units(each), "ratio").verdict[0] for each in (rows, [row[::-1] for row in rows]))
    assert back == {"less": "more", "more": "less", "same": "same"}[forward]


@given(st.lists(pairs, min_size=2, max_size=4))
def test_comparisons_do_not_affect_each_other(many):
    baseline, arm = np.concatenate(many).T
    groups = Groups(np.repeat(np.arange(len(many)), [len(rows) for rows in many]), len(many))
    together = change(Units(groups, baseline, arm, np.arange(len(arm))), "ratio").bounds
    assert together == pytest.approx(np.concatenate([change(units(rows), "ratio").bounds for rows in many]))
    assert groups.median(arm) == pytest.approx([np.median([row[1] for row in rows]) for rows in many])


@pytest.mark.parametrize("kind", ["ratio", "paired-t"])
def test_rounding_error_is_no_verdict(kind):
    assert change(units([(0.3, 0.1 + 0.2)] * 6), kind).verdict[0] == "same"


def test_ratio_interval_covers_a_large_rise_with_skewed_costs_where_paired_t_does_not():
    random = np.random.default_rng(0)
    costs = Units.of_rows(random.lognormal(-0.18, 0.6, (4000, 20)), 4 * random.lognormal(-0.5, 1, (4000, 20)))
    held = {
        kind: np.mean(np.ptp(np.sign(change(costs, kind).bounds - 300), axis=1) > 0) for kind in ("ratio", "paired-t")
    }
    assert 0.94 < held["ratio"] < 0.985
    assert held["paired-t"] < 0.9


def test_success_interval_with_no_discordant_pair_has_its_closed_form():
    reach = 100 * 1.959964**2 / (16 + 1.959964**2)
    assert success_difference(units([(1, 1)] * 16)).bounds[0] == pytest.approx([-reach, reach])


@pytest.mark.parametrize(("gain", "loss"), [(0, 0.1), (0.05, 0.2), (0.2, 0.2)])
def test_success_interval_covers(gain, loss):
    outcome = np.random.default_rng(0).choice([1, -1, 0], (4000, 30), p=[gain, loss, 1 - gain - loss])
    found = success_difference(Units.of_rows(1.0 * (outcome != 1), 1.0 * (outcome != -1)))
    truth = 100 * (gain - loss)
    assert np.mean((found.low <= truth) & (truth <= found.high)) > 0.935


def test_units_to_show_a_margin_is_where_the_interval_first_clears_it():
    needed = units_to_show_margin(10, 0.05)
    assert success_difference(units([(1, 1)] * needed)).low[0] > -10
    assert success_difference(units([(1, 1)] * (needed - 1))).low[0] < -10


@pytest.mark.parametrize("rate", [0.5, 0.9])
def test_dollars_per_success_covers_when_failures_cost_more(rate):
    random = np.random.default_rng(0)
    passed = 1.0 * (random.random((4000, 16)) < rate)
    found = usd_per_success(Units.of_rows(passed, random.lognormal(-0.045, 0.3, passed.shape) * (2 - passed)))
    truth = (2 - rate) / rate
    assert np.mean((found.low <= truth) & (truth <= found.high)) > 0.935


def test_ratio_interval_is_the_documented_formula():
    rows = np.array([(1.0, 0.8), (1.3, 0.7), (0.9, 0.95), (1.1, 0.6), (1.6, 1.2), (0.8, 0.7)])
    n = len(rows)
    left_out = np.log([np.divide(*np.delete(rows, at, 0).sum(0)[::-1]) for at in range(n)])
    error, skew = np.sqrt((n - 1) * left_out.var()), stats.skew(-left_out)
    spreads = stats.variation(rows, ddof=1)
    skews = np.maximum(3 * np.maximum(spreads, 0.75 * spreads[::-1]), [-skew, skew])
    reach = error * (stats.t.ppf(0.975, n - 1) + skews * (2 * 1.959964**2 + 1) / (6 * np.sqrt(n)))
    expected = 100 * (rows[:, 1].sum() / rows[:, 0].sum() * np.exp(reach * [-1, 1]) - 1)
    assert change(units(rows), "ratio").bounds[0] == pytest.approx(expected)


SIX_SAVE_AND_ONE_TIES = [(0.6, 0.14), (0.72, 0.72), (0.45, 0.08), (0.55, 0.07), (0.3, 0.06), (0.22, 0.06), (0.95, 0.15)]


def test_one_tie_among_large_savings_is_still_a_saving():
    now, first = (change(units(SIX_SAVE_AND_ONE_TIES), kind) for kind in ("ratio", "ratio-v1"))
    assert (now.verdict[0], first.verdict[0]) == ("less", "same")
    assert first.high[0] > 200


def test_a_far_end_is_where_the_t_test_of_that_ratio_rejects():
    baseline, arm = np.array(SIX_SAVE_AND_ONE_TIES).T
    ratio = 1 + change(units(SIX_SAVE_AND_ONE_TIES), "ratio").high[0] / 100
    errors = stats.t.ppf(0.975, 7 - 3) + (2 * 1.959964**2 + 1) / (6 * np.sqrt(7))
    assert stats.ttest_1samp(arm - ratio * baseline, 0).statistic == pytest.approx(-errors)


@given(pairs)
def test_fiellers_limit_only_narrows_and_never_within_a_factor_of_two(rows):
    now, first = (change(units(rows), kind) for kind in ("ratio", "ratio-v1"))
    ratio = 100 + now.value[0]
    assert first.low[0] - 1e-6 <= now.low[0] <= max(first.low[0], ratio / 2 - 100) + 1e-6 * (1 + ratio)
    assert min(first.high[0], ratio * 2 - 100) - 1e-6 * (1 + ratio) <= now.high[0] <= first.high[0]


@pytest.mark.parametrize(("design", "verdict"), [({}, "same"), ({"interval_version": 2}, "less")])
def test_an_exported_table_keeps_the_formula_that_it_registered(project, design, verdict):
    plan = json.dumps({"baseline": "old", "design": {"interval": "ratio", **design}, "sizes": {"all": [7, 1]}})
    with (project.path / "trials.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["workload", "task", "arm", "cost_usd", "paircost_plan"])
        for task, costs in enumerate(SIX_SAVE_AND_ONE_TIES):
            table.writerows(["all", task, arm, usd, plan] for arm, usd in zip(("old", "new"), costs, strict=True))
    assert project.report("trials.csv")["comparisons"][0]["verdict"] == verdict
