"""Charts of the paired comparisons: a forest plot of the changes, and plots of each pair's two costs."""

from collections.abc import Callable, Container, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from paircost.analysis.analyse import Analysis
from paircost.analysis.results import Comparison
from paircost.analysis.row_layout import POOLED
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
    PairRow,
    PairRows,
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
from paircost.report.sections.verdicts import VERBS, falls_short, subject
from paircost.util.wording import pluralize

_MOST_ROWS = 60
_LARGEST_LINEAR_PCT = 200
_MOST_PLOTS = 12
_MOST_SIDE_BY_SIDE = 30


def drawn_rows(analysis: Analysis) -> tuple[list[Comparison], str]:
    """Return the rows to chart, in the tables' order, and a sentence on any that are left out.

    An arm that left a race before its cost was clear has a few pairs and a vast interval, which would hide the rest.
    """
    unclear = {row["arm"] for row in analysis.overall if row["verdict"] in ("same", None) and not row["equivalent"]}
    hidden, rows = unclear.intersection(analysis.dropped), in_shown_order(analysis)
    if not hidden or len(hidden) == len(analysis.overall):
        return rows, ""
    note = f" Not drawn: {pluralize(len(hidden), 'arm')} that left the race with no clear difference in cost."
    return [row for row in rows if row["arm"] not in hidden], note


def forest(analysis: Analysis) -> Forest | None:
    rows, not_drawn = drawn_rows(analysis)
    if all(row["change_pct"] is None for row in rows):
        return None
    columns = row_labels(rows) if len(rows) > 1 else {"Arm": [row["arm"] for row in rows]}
    if not_drawn:  # even if one arm is left, it needs its name
        columns["Arm"] = [row["arm"] for row in rows]
    labels = [" · ".join(names) for names in zip(*columns.values(), strict=True)]
    of_workloads = sum(row["workload"] != POOLED for row in rows) if analysis.pooled else len(rows)
    pooled = range(of_workloads, len(rows))[:_MOST_ROWS]
    shown = [*range(of_workloads)[: _MOST_ROWS - len(pooled)], *pooled]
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
    caption = (
        f"The mark is the measured change from {analysis.baseline}. The line is its 95% interval: the range that the "
        "true change probably lies in. A line that crosses zero is no clear difference."
    )
    caption += " “Pooled” is all the workloads together." * bool(pooled)
    caption += " “!” marks an arm that falls short on success." * any(falls_short(analysis, rows[at]) for at in shown)
    caption += " The shaded band is the equivalence margin." * bool(margin)
    caption += " The axis is logarithmic." * axis.logarithmic + left_out(len(shown), len(rows), "rows") + not_drawn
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
    """Plot each comparison's pairs. A pair links to the arm's trial, if that row of the frame is `listed`."""
    rows, not_drawn = drawn_rows(analysis)
    rows = [row for row in rows if row["n"] and not (analysis.pooled and row["workload"] == POOLED)]
    if not rows:
        return None
    shown, plots = rows[:_MOST_PLOTS], list[Plot | PairRows]()
    for row, pairs in zip(shown, pairs_of(analysis, shown), strict=True):
        title = f"{subject(analysis, row)}, {unit_count(row['n'], row['unit'])}"
        tick, show = (dollar_tick, dollars) if analysis.metric == "cost" else (number_tick, amount)
        values = [side.value for pair in pairs for side in (pair.baseline, pair.arm)]
        if len(pairs) <= _MOST_SIDE_BY_SIDE:
            axis = Scale.fitting(values, tick, f"{VERBS[analysis.metric][2]} of a trial")
            plots.append(_side_by_side(title, row, pairs, axis, show, listed))
        else:
            plots.append(_scatter(title, row, pairs, Scale.fitting(values, tick)))
    has_repeats = any(row["pairs"] > row["n"] for row in shown)
    kinds = set(map(type, plots))
    notes = {
        "Each row is the same task, done by each arm. Choose a row to go to its trial.": PairRows in kinds,
        f"Each mark is a pair or a task. Below the diagonal, the arm used less than the baseline. {THINNED}": Plot
        in kinds,
        "A task's repeats are averaged, and it is crossed if most of them failed.": has_repeats,
    }
    caption = " ".join(note for note, applies in notes.items() if applies)
    return Plots(plots, caption + left_out(len(shown), len(rows), "comparisons") + not_drawn)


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
    title: str, row: Comparison, pairs: list[PairMarks], x: Scale, show: Callable[[float], str], listed: Container[int]
) -> PairRows:
    keys = [Key("ring", "baseline", row["baseline"]), Key("dot", "arm", row["arm"])]
    rows = []
    for pair in pairs:
        sides = list(zip((pair.baseline, pair.arm), keys, strict=True))
        marks = [Mark(x.position(side.value), 50, key.shape, key.tone) for side, key in sides]
        marks += [Mark(x.position(side.value), 50, "cross", "bad") for side, _ in sides if side.failed]
        tip = "; ".join(f"{key.text} {show(side.value)}{', failed' * side.failed}" for side, key in sides)
        rows.append(PairRow(pair.name, marks, f"{pair.name}: {tip}", f"t{pair.arm.row}" * (pair.arm.row in listed)))
    failures = [Key("cross", "bad", "failed")] * any(pair.baseline.failed or pair.arm.failed for pair in pairs)
    return PairRows(title, x, rows, keys + failures)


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
