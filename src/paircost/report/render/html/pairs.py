"""Charts of the paired comparisons: a forest plot of the changes, and plots of each pair's two costs."""

from collections.abc import Callable, Container, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from paircost.analysis.analyse import Analysis
from paircost.analysis.results import Comparison
from paircost.analysis.scores import one_of_each
from paircost.analysis.trials import Matches
from paircost.report.figures import amount, dollars, percent, span, unit_count
from paircost.report.render.html.charts import (
    THINNED,
    Forest,
    ForestRow,
    Key,
    Line,
    Mark,
    Plot,
    Plots,
    Scale,
    Shape,
    Tone,
    dollar_tick,
    left_out,
    number_tick,
    thinned,
)
from paircost.report.sections.tables import in_shown_order, row_labels, verdict_label
from paircost.report.sections.verdicts import falls_short, subject

_MOST_ROWS = 60
_LARGEST_LINEAR_PCT = 200
_MOST_PLOTS = 12
_MOST_SIDE_BY_SIDE = 30


def forest(analysis: Analysis) -> Forest | None:
    rows = in_shown_order(analysis)
    if all(row["change_pct"] is None for row in rows):
        return None
    labels = [" · ".join(names) for names in zip(*row_labels(rows).values(), strict=True)]
    pooled = range(len(analysis.comparisons), len(rows))[:_MOST_ROWS]
    shown = [*range(len(analysis.comparisons))[: _MOST_ROWS - len(pooled)], *pooled]
    margin = analysis.design.equivalence_margin_pct
    axis = _axis([rows[at] for at in shown], margin or 0)
    estimates = []
    for at in shown:
        row = rows[at]
        texts = labels[at], percent(row["change_pct"]), span(row["interval_pct"]), verdict_label(analysis, row)
        shape: Shape = "diamond" if at in pooled else "dot" if row["verdict"] in ("less", "more") else "ring"
        position = None if row["change_pct"] is None else min(max(_position(axis, row["change_pct"]), 0), 100)
        bounds = row["interval_pct"] and [_position(axis, bound) for bound in row["interval_pct"]]
        estimates.append(ForestRow(*texts, shape, _tone(analysis, row), position, bounds))
    caption = f"The change from {analysis.baseline}, with its interval. One that crosses zero is no clear difference."
    caption += " The shaded band is the equivalence margin." * bool(margin)
    caption += " The axis is logarithmic." * axis.logarithmic + left_out(len(shown), len(rows), "rows")
    band = [max(_position(axis, -margin), 0), _position(axis, margin)] if margin else []
    return Forest(estimates, axis, _position(axis, 0), caption, band)


def _axis(rows: list[Comparison], margin: float) -> Scale:
    """Return an axis for every change, and for every interval but one so wide that it would flatten the others."""
    changes = [0, margin, *(row["change_pct"] or 0 for row in rows)]
    reach = 2 * max(changes) + 100
    ends = [-margin, *changes, *(bound for row in rows for bound in row["interval_pct"] or ())]
    low, high = max(min(ends), -100), min(max(ends), reach)
    if max(changes) > _LARGEST_LINEAR_PCT:
        return Scale.log(max(1 + low / 100, 0.01), 1 + high / 100, lambda ratio: _tick(100 * ratio - 100))
    padding = max((high - low) / 8, 1)
    return Scale.linear(max(low - padding, -100), high + padding, _tick)


def _position(axis: Scale, change: float) -> float:
    return axis.position(1 + change / 100 if axis.logarithmic else change)


def _tick(change: float) -> str:
    return f"{'+' * (change > 0)}{number_tick(change)}%" if abs(change) > 1e-9 else "0"


def _tone(analysis: Analysis, row: Comparison) -> Tone:
    if row["verdict"] == "more":
        return "bad"
    return "doubt" if falls_short(analysis, row) else "good" if row["verdict"] == "less" else "baseline"


class Side(NamedTuple):
    """One arm's result in a pair."""

    value: float
    failed: bool
    row: int  # of one of its trials in the frame


class PairMarks(NamedTuple):
    """A pair, or a task of a pool, to plot."""

    name: str
    baseline: Side
    arm: Side


def pair_plots(analysis: Analysis, listed: Container[int]) -> Plots | None:
    """Plot each comparison's pairs. A mark links to its trial, if that row of the frame is `listed`."""
    rows = [row for row in analysis.comparisons if row["n"]]
    if not rows:
        return None
    shown, plots = rows[:_MOST_PLOTS], []
    for row, pairs in zip(shown, pairs_of(analysis, shown), strict=True):
        title = f"{subject(analysis, row)}, {unit_count(row['n'], row['unit'])}"
        tick, show = (dollar_tick, dollars) if analysis.metric == "cost" else (number_tick, amount)
        values = [side.value for pair in pairs for side in (pair.baseline, pair.arm)]
        if len(pairs) <= _MOST_SIDE_BY_SIDE:
            plots.append(_side_by_side(title, row, pairs, Scale.fitting(values, tick), show, listed))
        else:
            plots.append(_scatter(title, row, pairs, Scale.fitting(values, tick)))
    has_repeats = any(row["pairs"] > row["n"] for row in shown)
    notes = {
        "A line joins the two sides of a pair. Choose a mark to go to its trial.": any(not p.x.ticks for p in plots),
        f"Below the diagonal, the arm used less than the baseline. {THINNED}": any(plot.x.ticks for plot in plots),
        "A task's repeats are averaged, and it is crossed if most of them failed.": has_repeats,
    }
    caption = " ".join(note for note, applies in notes.items() if applies)
    return Plots(plots, caption + left_out(len(shown), len(rows), "comparisons"))


def pairs_of(analysis: Analysis, rows: list[Comparison]) -> Iterator[list[PairMarks]]:
    """Yield, for each comparison, exactly the pairs or tasks that its figures rest on."""
    trials = analysis.used
    matches = Matches.of(trials, analysis.baseline, trials.place)
    values = matches.cells.mean_of_known(trials.measure(analysis.metric))
    failed = matches.cells.mean_of_known(trials.numbers("success")) < 0.5
    example = trials.rows[one_of_each(matches.cells)]
    known = ~np.isnan(values[matches.baseline_cell] + values[matches.arm_cell])
    for row in rows:
        own = trials.workload.index[matches.trial] == trials.workloads.index(row["workload"])
        own = np.flatnonzero(own & known & (trials.arm[matches.trial] == trials.arms.index(row["arm"])))
        own = own[np.argsort(trials.place[matches.trial[own]])]
        baseline, arm = (
            map(Side, values[cells].tolist(), failed[cells].tolist(), example[cells].tolist())
            for cells in (matches.baseline_cell[own], matches.arm_cell[own])
        )
        yield list(map(PairMarks, trials.unit_names(matches.trial[own]), baseline, arm))


def _side_by_side(
    title: str, row: Comparison, pairs: list[PairMarks], y: Scale, show: Callable[[float], str], listed: Container[int]
) -> Plot:
    x = Scale(-0.5, len(pairs) - 0.5, {}, f"{row['unit']}s, in order")
    keys = [Key("ring", "baseline", row["baseline"]), Key("dot", "arm", row["arm"])]
    marks, lines = [], []
    for at, pair in enumerate(pairs):
        ends = [(x.position(at), y.position(side.value)) for side in (pair.baseline, pair.arm)]
        lines.append(Line(ends[0], ends[1], "tie"))
        for side, end, key in zip((pair.baseline, pair.arm), ends, keys, strict=True):
            tip = f"{pair.name}, {key.text}: {show(side.value)}{', failed' * side.failed}"
            marks.append(Mark(*end, key.shape, key.tone, tip, f"t{side.row}" * (side.row in listed)))
            marks += [Mark(*end, "cross", "bad")] * side.failed
    failures = [Key("cross", "bad", "failed")] * any(mark.shape == "cross" for mark in marks)
    return Plot(title, x, y, marks, lines, keys + failures)


def _scatter(title: str, row: Comparison, pairs: list[PairMarks], scale: Scale) -> Plot:
    x, y = (replace(scale, title=arm) for arm in (row["baseline"], row["arm"]))
    keys = {
        (False, False): Key("dot", "arm", "no failure"),
        (True, True): Key("ring", "baseline", "both failed"),
        (True, False): Key("diamond", "good", f"only {row['baseline']} failed"),
        (False, True): Key("cross", "bad", f"only {row['arm']} failed"),
    }
    marks = [
        Mark(
            x.position(pair.baseline.value),
            y.position(pair.arm.value),
            *keys[pair.baseline.failed, pair.arm.failed][:2],
        )
        for pair in pairs
    ]
    shapes = {mark.shape for mark in marks}
    used = [key for key in keys.values() if key.shape in shapes and shapes != {"dot"}]
    return Plot(title, x, y, thinned(marks), [Line((0, 0), (100, 100), "guide")], used)
