"""The sections that hold the figures."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from paircost.analysis.analyse import Analysis
from paircost.analysis.comparisons import OTHER_INTERVAL
from paircost.analysis.results import Comparison
from paircost.analysis.row_layout import POOLED
from paircost.report.blocks import Block, Formatters, Heading, Legend, Paragraph, Table
from paircost.report.figures import MOST_SPELLED_OUT, NONE, Span, amount, dollars, percent, signed, span
from paircost.report.sections.verdicts import VERDICT_WORDS, falls_short, never_varies, ruled_out, subject
from paircost.util.wording import pluralize

_TITLES = {"cost": "Cost", "tokens": "Tokens", "turns": "Turns", "time": "Time in seconds"}
_MOST_HEAD_BYTES = 32  # of both names together; a letter takes no more columns than bytes
_OTHER_HEADS = {"Workload", "Arm", "n", "Change", "95% interval", "Verdict", "Points"}


def cost_section(analysis: Analysis) -> Iterator[Block]:
    rows = in_shown_order(analysis)
    title = f"{_TITLES[analysis.metric]} per trial"
    yield Heading(f"{title}, against {analysis.baseline}", id="cost", short=title)
    suffix, show = ("_usd", dollars) if analysis.metric == "cost" else ("", amount)
    baseline, arm = _sides(analysis)
    figures: Formatters = {
        "n": lambda row: f"{row['n']:,}",
        baseline: lambda row: show(row[f"baseline_mean{suffix}"]),
        arm: lambda row: show(row[f"arm_mean{suffix}"]),
        "Change": lambda row: percent(row["change_pct"]),
        "95% interval": lambda row: span(row["interval_pct"]),
        "Verdict": partial(verdict_label, analysis),
    }
    yield _table(rows, figures)
    if any(falls_short(analysis, row) for row in rows):
        yield Legend("! The arm falls short on success.")
    if any(row["equivalent"] for row in rows):
        yield Legend(f"= Equivalent: the whole interval is within ±{analysis.design.equivalence_margin_pct:g}%.")
    if any(row["unit"] == "task" for row in rows):
        yield Paragraph("In a pool, n counts tasks, and a task's repeats are averaged.")
    if analysis.design.stopping != "fixed":
        yield Paragraph(_stopping_note(analysis))
    same = [row for row in analysis.comparisons if row["verdict"] == "same" and not row["equivalent"]]
    same = [row for row in same if not never_varies(row)]
    if analysis.pooled and 0 < len(same) <= MOST_SPELLED_OUT:
        yield Paragraph('"No clear difference" is no proof of equality. The data rule out only:')
        yield from (Paragraph(f"{subject(analysis, row)}, {ruled_out(row)}.", "item") for row in same)
    elif same:
        yield Paragraph('"No clear difference" rules out only the changes outside the interval.')


def success_section(analysis: Analysis) -> Iterator[Block]:
    if not any(arm["scored"] for arm in analysis.arms):
        return
    baseline, arm = _sides(analysis)
    figures: dict[str, Callable[[Any], str]] = {
        baseline: lambda row: f"{row['baseline_successes']}/{row['baseline_scored']}",
        arm: lambda row: f"{row['arm_successes']}/{row['arm_scored']}",
        "Points": lambda row: signed(row["success_change_points"]),
        "95% interval": lambda row: span(row["success_interval_points"], signed),
    }
    margin, together = analysis.design.success_margin_pct, analysis.design.success_rule == "margin"

    def within(row: Comparison) -> str:
        judged = not (together and analysis.pooled) or row["workload"] == POOLED
        return "worse" if row["worse"] else "yes" if row["non_inferior"] else "not shown" * judged

    if margin:
        figures[f"Within {margin:g}"] = within
    yield Heading(f"Success, against {analysis.baseline}", id="success", short="Success")
    yield _table(in_shown_order(analysis), figures)
    if together:
        yield Paragraph("The margin is tested one-sided, so it can be shown while the interval still reaches past it.")
    yield Heading("Dollars per success", id="per_success")
    columns: Formatters = {
        "Cost": lambda row: ("≥" if row["unknown_costs"] and row["cost_usd"] else "") + dollars(row["cost_usd"]),
        "$/success": lambda row: dollars(row["usd_per_success"]),
        "95% interval": lambda row: span(row["usd_per_success_interval"], dollars),
        "Successes/$": lambda row: amount(row["successes_per_usd"]),
    }
    yield _table(analysis.arms, columns)
    if any(arm["unknown_costs"] or arm["scored"] < arm["trials"] for arm in analysis.arms):
        yield Paragraph("The ratios rest on the trials that have both a cost and a score.")


def sensitivity_section(analysis: Analysis) -> Iterator[Block]:
    rows = in_shown_order(analysis)
    yield Heading("Other views of the change")
    columns: Formatters = {
        "Wins": lambda row: f"{row['wins']}/{row['n']}",
        "Median": lambda row: percent(row["median_change_pct"]),
        f"{OTHER_INTERVAL[analysis.design.interval].capitalize()} interval": _other_interval,
        "Any one left out": lambda row: span(row["leave_one_out_pct"]),
    }
    yield _table(rows, columns)
    if any(map(_differs, rows)):
        yield Paragraph("* This interval would give another verdict.")
    if any(None not in (row["arm_first_change_pct"], row["baseline_first_change_pct"]) for row in rows):
        columns = {
            "When the arm ran first": lambda row: percent(row["arm_first_change_pct"]),
            "When the baseline did": lambda row: percent(row["baseline_first_change_pct"]),
        }
        yield _table(rows, columns)


def in_shown_order(analysis: Analysis) -> list[Comparison]:
    """Return the rows as the tables and charts have them: with one workload, the cheapest arm first.

    Arms that a race dropped come last.
    """
    if len(analysis.workloads) > 1:
        return analysis.all_rows
    return sorted(analysis.all_rows, key=lambda row: (row["arm"] in analysis.dropped, row["change_pct"] or 0))


def row_labels(rows: Sequence[Mapping[str, Any]]) -> dict[str, list[str]]:
    """Return the columns, of workload and arm, that tell the rows apart."""
    labels = {name.capitalize(): [row[name] for row in rows] for name in ("workload", "arm")}
    return {name: values for name, values in labels.items() if len(set(values)) > 1} or {"Workload": labels["Workload"]}


def _table(rows: Sequence[Mapping[str, Any]], figures: Formatters) -> Table:
    return Table.of(rows, row_labels(rows), figures)


def verdict_label(analysis: Analysis, row: Comparison) -> str:
    """Return the verdict, with = if the arms are equivalent and ! if the arm falls short on success."""
    absent = NONE if row["withheld_change_pct"] is None else "withheld"
    words = VERDICT_WORDS[row["verdict"]] if row["verdict"] else absent
    return words + " =" * bool(row["equivalent"]) + " !" * falls_short(analysis, row)


def _other_interval(row: Comparison) -> str:
    shown = span(row["other_interval_pct"])
    return Span(f"* {shown}") if _differs(row) else shown


def _differs(row: Comparison) -> bool:
    return None not in (row["other_verdict"], row["verdict"]) and row["other_verdict"] != row["verdict"]


def _sides(analysis: Analysis) -> tuple[str, str]:
    """Return the heads of the baseline's column and the other's: their names, if those are short and distinct."""
    arms = {row["arm"] for row in analysis.comparisons}
    names = analysis.baseline, arms.pop() if len(arms) == 1 else "This arm"
    unfit = _OTHER_HEADS.intersection(names) or names[0] == names[1] or len("".join(names).encode()) > _MOST_HEAD_BYTES
    return ("Baseline", "This arm") if unfit else names


def _stopping_note(analysis: Analysis) -> str:
    planned = sum(row["planned_pairs"] for row in analysis.workloads)
    used = sum(row["used_pairs"] for row in analysis.workloads)
    rule = "The race" if analysis.design.stopping == "race" else "Sequential stopping"
    note = f"{rule} used {used:,} of {pluralize(planned, 'pair')}."
    if left_out := sum(row["recorded_pairs"] for row in analysis.workloads) - used:
        note += f" Recorded after a stopping look, and left out: {pluralize(left_out, 'pair')}."
    if stopped := {row["workload"] for row in analysis.workloads if row["stopped_early"]}:
        note += " A change measured at an early stop tends to be a little too large; its interval allows for that."
    if any(row["unit"] == "task" and row["workload"] in stopped for row in analysis.comparisons):
        note += " A pool's first tasks speak for the rest only if its order has nothing to do with the tasks."
    return note
