"""Who solves what, in a pool of tasks."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from paircost.analysis.cliffs import Cliff, find_cliffs
from paircost.analysis.groups import divide
from paircost.analysis.scores import Scores
from paircost.analysis.solvers import OverlapRow, TaskResults, TaskTable, overlap_rows, task_tables
from paircost.report.blocks import Block, Heading, Paragraph, Table
from paircost.report.figures import MOST_SPELLED_OUT, NONE, factor, plain, span
from paircost.report.model import Report
from paircost.report.sections.stages import labelled_table, on_workload
from paircost.util.wording import join_truncated, pluralize

_MOST_TABLE_CELLS = 2_000_000
_MOST_TASKS_SHOWN = 25
_MOST_ARMS_SHOWN = 6


def add_solvers(report: Report, scores: Scores) -> None:
    cells = TaskResults(scores)
    if not (overlaps := overlap_rows(cells)):
        return
    tables, (cliffs, searched) = list(task_tables(cells, _MOST_TABLE_CELLS)), find_cliffs(cells)
    ratios = list(_ratios(report, {row["workload"] for row in overlaps}))
    report.data |= {"overlap": overlaps, "task_tables": tables, "cliffs": cliffs, "ratios": ratios}
    counts = {"Both": "both", "Arm only": "only_arm", "Baseline only": "only_baseline", "Neither": "neither"}
    report.sections += [
        Heading(f"Who solves what, against {scores.baseline}", id="solvers", short="Who solves what"),
        labelled_table(overlaps, {name: f"{{0[{key}]:,}}".format for name, key in counts.items()}),
    ]
    few = len(ratios) <= MOST_SPELLED_OUT
    lines = [_ratio_line(scores, row) for row in ratios if few and row["successes_per_usd_ratio"]]
    lines += _first([line for row in overlaps for line in _subset_line(scores, row)], "subset")
    lines += _first([_cliff_line(scores, cliff) for cliff in cliffs], "cliff")
    if flat := [name for name in searched if name not in {cliff["feature"] for cliff in cliffs}]:
        lines.append(f"No cliff beyond chance in {join_truncated(flat)}.")
    if cells.trials.size.max() > 1:
        lines.append("An arm solves a task here if at least half of its repeats succeed.")
    report.sections += [Paragraph(line, "item") for line in lines]
    if len(tables) == 1:
        report.sections += _task_table(tables[0])


def _ratios(report: Report, pools: set[str]) -> Iterator[dict[str, Any]]:
    arms, baseline = report.analysis.arms, report.analysis.baseline
    of_baseline = {row["workload"]: row["successes_per_usd"] for row in arms if row["arm"] == baseline}
    for row in arms:
        workload, arm = row["workload"], row["arm"]
        if workload in pools and arm != baseline:
            own, other = row["successes_per_usd"], of_baseline.get(workload)
            ratio = own / other if own is not None and other else None
            yield {"workload": workload, "arm": arm, "baseline": baseline, "successes_per_usd_ratio": ratio}


def _ratio_line(scores: Scores, row: dict[str, Any]) -> str:
    ratio = row["successes_per_usd_ratio"]
    more, fewer = (row["arm"], row["baseline"]) if ratio >= 1 else (row["baseline"], row["arm"])
    times = factor(max(ratio, 1 / ratio))
    return f"{more} gets {times} times as many successes per dollar as {fewer}{on_workload(scores, row['workload'])}."


def _subset_line(scores: Scores, row: OverlapRow) -> Iterator[str]:
    if row["both"] and row["relation"] in ("arm_subset", "baseline_subset"):
        fewer, more = (row["arm"], row["baseline"])[:: 1 if row["relation"] == "arm_subset" else -1]
        total = row["both"] + row["only_arm"] + row["only_baseline"]
        where = _where(scores, row["workload"], row["gate"], row["last"])
        yield f"The {row['both']:,} that {fewer} solves are a strict subset of the {total:,} that {more} solves{where}."


def _cliff_line(scores: Scores, cliff: Cliff) -> str:
    name, where = cliff["feature"], _where(scores, cliff["workload"], cliff["gate"], cliff["last"])
    before = f"{plain(round(cliff['solved_before'], 1))} of {cliff['tasks_before']:,}"
    beyond = f"{plain(round(cliff['solved_beyond'], 1))} of {cliff['tasks_beyond']:,}"
    solves = f"Of the tasks that {cliff['against']} solves, it solves"
    if cliff["between"] is None:
        text = f"{cliff['arm']} falls away where {name} is {join_truncated(cliff['values'] or [])}{where}."
        return f"{text} {solves} {beyond} there, and {before} elsewhere."
    low, high = map(plain, cliff["between"])
    under, over = (before, beyond) if cliff["falls"] == "above" else (beyond, before)
    text = f"{cliff['arm']} falls away at a {name} between {low} and {high}{where}. "
    text += f"{solves} {under} up to {low}, and {over} from {high}."
    wider = f" Allowing for chance, the point is within {span(cliff['interval'], plain)}."
    return text + wider * (cliff["interval"] != cliff["between"])


def _where(scores: Scores, workload: str | None, gate: str | None, last: bool) -> str:
    return on_workload(scores, workload) + ("" if last else f", by the earlier gate {gate}")


def _first(lines: list[str], noun: str) -> list[str]:
    rest = len(lines) - MOST_SPELLED_OUT
    return lines[:MOST_SPELLED_OUT] + [f"Not listed: {pluralize(rest, f'more {noun}')}."] * (rest > 0)


def _task_table(table: TaskTable) -> Iterator[Block]:
    """Yield a table of the tasks on which the arms differ, if they are few."""
    won, scored = table["successes"], table["scored"]
    counts = np.array([list(won.values()), list(scored.values())])
    rates = divide(*counts)
    differing = np.flatnonzero(np.fmax.reduce(rates) > np.fmin.reduce(rates)).tolist()
    if len(differing) > _MOST_TASKS_SHOWN or len(won) > _MOST_ARMS_SHOWN:
        yield Paragraph(f"The arms' results differ on {len(differing):,} of {pluralize(len(table['tasks']), 'task')}.")
    elif differing:
        differing.sort(key=lambda at: [-won[arm][at] for arm in won])
        results = {arm: [_result(won[arm][at], scored[arm][at]) for at in differing] for arm in won}
        yield Table(["Task", *won], list(zip((table["tasks"][at] for at in differing), *results.values(), strict=True)))
        if rest := len(table["tasks"]) - len(differing):
            yield Paragraph(f"The arms agree on the other {pluralize(rest, 'task')}.")


def _result(won: int, scored: int) -> str:
    return NONE if not scored else f"{won}/{scored}" if scored > 1 else "yes" if won else "no"
