"""Charts of which arm should take which task: a ladder's frontier, and the cliffs where a cheap arm falls away."""

from collections.abc import Iterator

import numpy as np

from paircost.analysis.cliffs import Cliff
from paircost.analysis.features import read_feature
from paircost.analysis.groups import Floats
from paircost.analysis.ladder.figures import Figures
from paircost.analysis.ladder.result import LadderResult
from paircost.analysis.scores import Scores
from paircost.analysis.solvers import SOLVED, TaskResults
from paircost.report.documents.ladder import one_line_summary, refit_pays
from paircost.report.figures import dollars, plain, share
from paircost.report.render.html.charts import (
    THINNED,
    Bar,
    Bars,
    Key,
    Line,
    Mark,
    Plot,
    Plots,
    Scale,
    dollar_tick,
    left_out,
    number_tick,
    percent_tick,
    thinned,
)
from paircost.sources.frame import ONLY_WORKLOAD, TrialFrame
from paircost.util.wording import join_truncated

_MOST_NAMED = 3
_SINGLE, _STEP = Key("ring", "baseline", "one arm alone"), Key("dot", "arm", "another ladder")
_CHOSEN, _RAN = Key("diamond", "good", "the ladder"), Key("diamond", "good", "the ladder that ran")
_REFIT = Key("dot", "good", "the refit")
_MOST_CLIFFS = 4


def frontier_plot(result: LadderResult, *, of_grind: bool = False) -> Plots | None:
    own = [(_CHOSEN, result.held_out)]
    others = result.alternatives
    if of_grind and result.as_run:
        own = [*[(_REFIT, result.held_out)] * refit_pays(result), (_RAN, result.as_run)]
        others = [(ladder, figures) for ladder, figures in others if ladder != result.pool.climbed]
    taken = [_point(figures) for _, figures in own]
    # Among many arms, a label would hide other marks.
    few, best = len(result.singles) <= _MOST_NAMED, Key("diamond", "baseline", f"{result.best_single} alone")
    policies = [
        *(
            (_SINGLE if few or arm != result.best_single else best, arm, figures)
            for arm, figures in result.singles.items()
        ),
        *((_STEP, one_line_summary(ladder), figures) for ladder, figures in others if _point(figures) not in taken),
        *((key, key.text, figures) for key, figures in own),
    ]
    points = [(key, name, point) for key, name, figures in policies if (point := _point(figures))]
    if len(points) < 2:
        return None
    costs, rates = zip(*(point for _, _, point in points), strict=True)
    x = Scale.fitting(costs, dollar_tick, "dollars per success")
    y = Scale.linear(max(min(rates) - 5, 0), min(max(rates) + 5, 100), percent_tick, "tasks solved")
    marks = []
    for key, name, (usd, rate) in points:
        tip = f"{name}: {share(rate / 100)} at {dollars(usd)}"
        label = name if key in (_CHOSEN, _RAN) or (key is _SINGLE and few) else ""
        marks.append(Mark(x.position(usd), y.position(rate), key.shape, key.tone, tip, label=label))
    keys = list(dict.fromkeys(key for key, _, _ in points))
    caption = "Up and to the left is better. The line is the most that a ladder solves for that cost or less."
    if any(figures["unknown_share"] for _, _, figures in policies):
        caption += " Where the record has gaps, a mark is at the safe end of its range."
    caption += left_out(len(points), len(policies), "choices; the record cannot judge the rest")
    lines = list(_steps([(mark.x, mark.y) for mark in marks if mark.tone != _SINGLE.tone]))
    return Plots([Plot("Success against cost", x, y, marks, lines, keys)], caption)


def _steps(points: list[tuple[float, float]]) -> Iterator[Line]:
    """Join the best points by steps. A slope would suggest ladders in between, which do not exist."""
    (x, y), *rest = sorted(points, key=lambda point: (point[0], -point[1])) or [(0, 0)]
    for next_x, next_y in rest:
        if next_y > y:
            yield Line((x, y), (next_x, y), "trend")
            yield Line((next_x, y), (next_x, next_y), "trend")
            x, y = next_x, next_y


def _point(figures: Figures) -> tuple[float, float] | None:
    usd, rate = figures["usd_per_success"], figures["success_rate"]
    return None if usd is None or rate is None else (usd, 100 * rate)


def cliff_charts(cliffs: list[Cliff], frame: TrialFrame, baseline: str) -> Iterator[Plots | Bars]:
    cells = TaskResults(Scores.of(frame, baseline))
    numeric = [cliff for cliff in cliffs if cliff["between"]]
    if plots := [_plot(cliff, cells) for cliff in numeric[:_MOST_CLIFFS]]:
        caption = "The lines are the share solved on each side of the cliff. The band is where the cliff may lie. "
        yield Plots(plots, caption + THINNED + left_out(len(plots), len(numeric), "cliffs"))
    classed = [cliff for cliff in cliffs if not cliff["between"]]
    if groups := {f"{_title(cliff)}, {_among(cliff)}": _bars(cliff) for cliff in classed[:_MOST_CLIFFS]}:
        yield Bars(groups, "Tasks solved, by class." + left_out(len(groups), len(classed), "cliffs"))


def contested_tasks(cliff: Cliff, cells: TaskResults) -> tuple[Floats, Floats]:
    """Return the feature's value and the cheap arm's success, for each task that the costly arm solves."""
    scores = cells.scores
    feature = read_feature(scores.frame, cliff["feature"], scores.rows, scores.task)
    assert feature and feature.numbers is not None
    if cliff["workload"] is None:
        passed = scores.numbers("success")
    else:
        at = scores.workloads.index(cliff["workload"])
        stage = next(each for each in scores.stages if each.present[at] and each.gates[at] == cliff["gate"])
        passed = np.where(scores.workload == at, stage.passed, np.nan)
    cheap, costly = (
        scores.task.mean_of_known(np.where(scores.arm == scores.arms.index(arm), passed, np.nan))
        for arm in (cliff["arm"], cliff["against"])
    )
    kept = (costly >= SOLVED) & ~np.isnan(cheap) & (feature.level >= 0)
    return feature.numbers[feature.level[kept]], cheap[kept]


def _plot(cliff: Cliff, cells: TaskResults) -> Plot:
    values, solved = (each.tolist() for each in contested_tasks(cliff, cells))
    x = Scale.fitting(values, number_tick, cliff["feature"])
    y = Scale(-6, 104, {tick: percent_tick(tick) for tick in (0, 50, 100)}, f"solved, {_among(cliff)}")
    keys = [Key("ring", "bad", "a task that it failed"), Key("dot", "arm", "one that it solved")]
    marks = [
        Mark(x.position(value), y.position(100 * won), *keys[won >= SOLVED][:2])
        for value, won in zip(values, solved, strict=True)
    ]
    shares = [
        y.position(100 * cliff["solved_before"] / cliff["tasks_before"]),
        y.position(100 * cliff["solved_beyond"] / cliff["tasks_beyond"]),
    ]
    left, right = shares if cliff["falls"] == "above" else shares[::-1]
    (last, first), (low, high) = (map(x.position, ends or ()) for ends in (cliff["between"], cliff["interval"]))
    lines = [
        Line((x.position(min(values)), left), (last, left), "trend"),
        Line((last, left), (first, right), "guide"),
        Line((first, right), (x.position(max(values)), right), "trend"),
    ]
    return Plot(_title(cliff), x, y, thinned(marks), lines, keys, (low, high))


def _bars(cliff: Cliff) -> list[Bar]:
    sides = {
        join_truncated(cliff["values"] or [], 3): (cliff["solved_beyond"], cliff["tasks_beyond"]),
        "all the others": (cliff["solved_before"], cliff["tasks_before"]),
    }
    return [
        Bar(label, 100 * solved / tasks, f"{plain(round(solved, 1))}/{tasks:,}", "arm")
        for label, (solved, tasks) in sides.items()
    ]


def _title(cliff: Cliff) -> str:
    return f"{cliff['arm']}, by {cliff['feature']}" + ("" if cliff["last"] else f", at the gate {cliff['gate']}")


def _among(cliff: Cliff) -> str:
    pool = "" if cliff["workload"] in (None, ONLY_WORKLOAD) else f" in {cliff['workload']}"
    return f"of those that {cliff['against']} solves{pool}"
