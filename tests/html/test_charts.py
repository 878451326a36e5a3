"""A chart shows the very figures of its report."""

import re
from statistics import fmean

import numpy as np
import pytest
from analysis.made_frames import CHEAP, PLAIN, table, trial_rows
from hypothesis import given, settings
from hypothesis import strategies as st

from paircost.analysis.analyse import Choices
from paircost.analysis.ladder.result import fit
from paircost.analysis.scores import Scores
from paircost.analysis.solvers import TaskResults
from paircost.report.build import build_report
from paircost.report.render.html import ladder_to_html, to_html
from paircost.report.render.html.bars import money_bars
from paircost.report.render.html.charts import Scale, dollar_tick
from paircost.report.render.html.pairs import forest, pairs_of
from paircost.report.render.html.routing import contested_tasks

pytestmark = pytest.mark.filterwarnings("error")


def pool_with_a_cliff():
    sizes = range(1, 61)
    success = {"plain": [size % 10 > 0 for size in sizes], "cheap": [size <= 25 for size in sizes]}
    rows = trial_rows(repeats=1, success=success, plain=[1.0] * 60, cheap=[0.1 + size / 1000 for size in sizes])
    return table([row | {"size": 10 * row["pair"]} for row in rows])


@pytest.mark.parametrize("dear", [1.5, 20], ids=["linear", "logarithmic"])
def test_the_forest_places_each_change_and_tells_verdicts_apart_without_colour(dear):
    costs = {"less": CHEAP, "same": PLAIN[::-1], "more": [dear * cost for cost in PLAIN[::-1]]}
    analysis = build_report(table(*(trial_rows(name, plain=PLAIN, new=own) for name, own in costs.items()))).analysis
    chart = forest(analysis)
    less, same, more, pooled = chart.rows
    assert [(row.label, row.verdict, row.shape) for row in (less, same, more)] == [
        *[("less", "less", "dot"), ("same", "no clear difference", "ring"), ("more", "more", "dot")]
    ]
    assert (less.change, pooled.shape, chart.axis.logarithmic) == ("-29.4%", "diamond", dear == 20)
    assert (
        less.bounds[0] < less.position < less.bounds[1] < same.bounds[0] < chart.zero < same.bounds[1] < more.bounds[0]
    )
    assert (chart.zero, "0") in chart.axis.ticks


def test_a_saving_with_less_success_is_not_drawn_as_a_win():
    frame = table(trial_rows(plain=PLAIN, cheap=CHEAP, success={"cheap": [0] * 7 + [1]}))
    (row,) = forest(build_report(frame).analysis).rows
    assert (row.verdict, row.tone) == ("less !", "doubt")


@pytest.mark.parametrize("stopping", ["fixed", "sequential"])
def test_the_pairs_drawn_are_those_that_the_verdict_rests_on(stopping):
    frame = table(
        trial_rows("clear", plain=PLAIN * 3, cheap=[None, *CHEAP[1:], *CHEAP, *[0.3] * 8]),
        trial_rows("pool", repeats=2, plain=PLAIN, cheap=CHEAP[:5], other=PLAIN[::-1]),
    )
    analysis = build_report(frame, Choices(stopping=stopping, success_rule="any-lower")).analysis
    assert analysis.workloads[0]["stopped_early"] == (stopping == "sequential")
    for row, pairs in zip(analysis.comparisons, pairs_of(analysis, analysis.comparisons), strict=True):
        means = fmean(pair.baseline.value for pair in pairs), fmean(pair.arm.value for pair in pairs)
        assert (len(pairs), *means) == pytest.approx((row["n"], row["baseline_mean_usd"], row["arm_mean_usd"]))


def test_money_is_weighted_by_pairs_and_a_class_that_a_workload_lacks_is_zero():
    def row(pairs, **classes):
        means = {name: {"baseline": usd, "arm": usd / 2} for name, usd in classes.items()}
        return {"arm": "new", "baseline": "plain", "pairs": pairs, "usd_by_class": means}

    groups = money_bars([row(3, input=1), row(1, input=5, cache_read=4)], "new").groups
    assert {name: [(bar.text, bar.length) for bar in bars] for name, bars in groups.items()} == {
        "input": [("$2.00", 100), ("$1.00", 50)],
        "cache read": [("$1.00", 50), ("$0.500", 25)],
    }


def test_the_cliff_shows_the_tasks_that_its_sentence_counts():
    frame = pool_with_a_cliff()
    report = build_report(frame)
    (cliff,) = report.data["cliffs"]
    sizes, solved = contested_tasks(cliff, TaskResults(Scores.of(frame, "plain")))
    before = sizes <= cliff["between"][0]
    assert (before.sum(), solved[before].sum()) == (cliff["tasks_before"], cliff["solved_before"]) == (23, 23)
    assert (np.sum(~before), solved[~before].sum()) == (cliff["tasks_beyond"], cliff["solved_beyond"]) == (31, 0)
    assert "<h3>cheap, by size</h3>" in to_html(report, frame)


def test_the_frontier_is_drawn_where_a_ladder_pays():
    frame, alike = pool_with_a_cliff(), table(trial_rows(repeats=1, plain=PLAIN, cheap=CHEAP))
    for page in (to_html(build_report(frame), frame), ladder_to_html(frame, fit(frame))):
        assert "<title>plain: 90.0% at $1.11</title>" in page and "<title>the ladder: 93.3% at" in page
    assert "frontier" not in to_html(build_report(alike), alike)


@given(st.lists(st.just(0) | st.floats(1e-7, 1e6), min_size=1, max_size=5))
def test_an_axis_holds_its_values_and_its_labels_are_true(values):
    scale = Scale.fitting(values, dollar_tick)
    assert all(0 <= scale.position(value) <= 100 for value in values) and 2 <= len(scale.ticks) <= 7
    for value, label in scale.labels.items():
        assert float(label[1:].replace("k", "e3").replace("M", "e6")) == pytest.approx(value)


odd_trial = st.fixed_dictionaries(
    {
        "cost_usd": st.sampled_from([None, 0, 1e-7, 0.5, 0.5, 0.7, 9e5]),
        "success": st.sampled_from([None, 0, 1]),
        "valid": st.sampled_from([True, True, True, False]),
    }
)


@settings(max_examples=40)
@given(st.lists(odd_trial, min_size=20, max_size=20), st.sampled_from([None, 1, 2]), st.sampled_from([None, 5, 99]))
def test_odd_trials_are_drawn_inside_their_charts(changes, repeats, margin):
    rows = [row for name in "ab" for row in trial_rows(name, repeats, plain=PLAIN[:5], cheap=CHEAP[:5])]
    rows = [
        row | change | {"valid": change["valid"] or row["pair"] == 1} for row, change in zip(rows, changes, strict=True)
    ]
    frame = table(rows)
    page = to_html(build_report(frame, Choices(equivalence_margin_pct=margin)), frame)
    assert all(0 <= float(place) <= 100 for place in re.findall(r' (?:c?[xy][12]?|width)="([^"]*)%"', page))
    assert page.count('class="line"') == 20


def test_the_ladder_command_draws_the_frontier(project):
    rows = [f"t{task},dear,1,1\nt{task},cheap,0.1,{task % 2}\n" for task in range(20)]
    project.write("runs.csv", "task,arm,cost_usd,success\n" + "".join(rows))
    project.cli("ladder", "runs.csv", "--html", "ladder.html")
    assert "<title>the ladder: 100.0% at $0.600</title>" in (project.path / "ladder.html").read_text(encoding="utf-8")
    assert "overwrite the source" in project.cli("ladder", "runs.csv", "--html", "runs.csv", status=2).stderr
