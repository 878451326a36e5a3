"""Findings that count rows and name them, arm by arm."""

from collections.abc import Iterator

import numpy as np

from paircost.finding import Finding
from paircost.sources.frame import ONLY_WORKLOAD, Columns, counted
from paircost.util.codes import Flags, Ints, any_in, distinct_in, encode, group, occurrence, size_of
from paircost.util.printable import printable
from paircost.util.wording import pluralize

_NAMED = 5
_SAME_TOTAL = 0.01


def by_arm(kind: str, columns: Columns, flagged: Flags, what: str, effect: str) -> Iterator[Finding]:
    """For each arm with flagged rows: "`arm` has 2 rows `what` (their names). `effect`"."""
    rows = np.flatnonzero(flagged)
    arms, codes = encode(columns["arm"][rows])
    for code, arm in enumerate(arms):
        own = rows[codes == code]
        yield Finding(
            kind, f"{printable(arm)} has {pluralize(len(own), 'row')} {what} ({_names(columns, own)}). {effect}"
        )


def against_total(name: str, stated: float | None, found: float, shown: str = "${:,.2f}") -> list[Finding]:
    """Return a finding if the trials that were read do not add up to the total that their source states."""
    if not stated or not abs(stated - found) > _SAME_TOTAL * stated + 0.005:
        return []
    cause = "Some were retried, left out or changed" if found < stated else "Its total leaves some out"
    message = f"{name} states {shown.format(stated)} in all, and its trials add up to {shown.format(found)}. {cause}."
    return [Finding("stated_total", message)]


def gaps(columns: Columns, needs_cost: bool, is_race: bool = False) -> Iterator[Finding]:
    """Name the rows that count but cannot be compared."""
    counts = counted(columns)
    unknown = counts & np.isnan(columns["cost_usd"])
    effect = "Unknown is not zero, so such a row has no part in a comparison of cost."
    if needs_cost or (counts & ~unknown).any():  # otherwise the report shows no dollars
        yield from by_arm("unknown_cost", columns, unknown, "of unknown cost", effect)
    rows = np.flatnonzero(counts)
    workload = group(columns["workload"][rows])
    pair = group(workload, columns["pair"][rows])
    alone = np.zeros(len(counts), bool)
    alone[rows] = size_of(pair) == 1
    yield from by_arm("unpaired_rows", columns, alone, "left unpaired", "No other arm has a row to match.")
    if not is_race:
        yield from _absences(columns, rows, workload, pair)


def nothing_in_common(columns: Columns) -> Iterator[Finding]:
    """Where no row has a partner, show how each arm names its tasks."""
    rows = np.flatnonzero(counted(columns))
    if np.any(size_of(group(columns["workload"][rows], columns["pair"][rows])) > 1):
        return
    if len(firsts := rows[occurrence(group(columns["arm"][rows])) == 0]) > 1:
        examples = "; ".join(f"{printable(columns['arm'][row])} has `{_name(columns, row)}`" for row in firsts[:_NAMED])
        yield Finding("unpaired_rows", f"Nothing pairs, since no two arms name a workload and task alike: {examples}.")


def doubtful_rows(columns: Columns) -> Iterator[Finding]:
    """Name the invalid and zero-cost rows of results with no plan, where these may not mean what they do in a run."""
    unexplained = (columns["role"] == "measured") & ~columns["valid"] & (columns.get("invalid_reason", "") == "")
    yield from by_arm("skipped_rows", columns, unexplained, "where `valid` is false", "Such a row does not count.")
    cost, counts = columns["cost_usd"], counted(columns)
    if (free := counts & (cost == 0)).any():
        free &= any_in(group(columns["arm"]), counts & (cost > 0))
        effect = "Such a row counts as free. If its cost is unknown, leave it blank."
        yield from by_arm("zero_cost", columns, free, "with a cost of exactly 0", effect)


def _absences(columns: Columns, rows: Ints, workload: Ints, pair: Ints) -> Iterator[Finding]:
    """With three or more arms, the pairs that several arms have and one lacks."""
    arms, arm = encode(columns["arm"][rows])
    if len(arms) < 3:
        return
    size = size_of(pair)
    short = np.flatnonzero((size > 1) & (size < distinct_in(workload, arm)) & (occurrence(pair) == 0))
    for code, name in enumerate(arms if len(short) else []):
        own = arm == code
        lacked = short[np.isin(workload[short], workload[own]) & ~np.isin(pair[short], pair[own])]
        if len(lacked):
            message = f"{printable(name)} has no row in {pluralize(len(lacked), 'pair')} that other arms have"
            yield Finding(
                "unpaired_rows", f"{message} ({_names(columns, rows[lacked])}), so theirs are unpaired against it."
            )


def _names(columns: Columns, rows: Ints) -> str:
    rest = f" and {len(rows) - _NAMED:,} more" if len(rows) > _NAMED else ""
    return ", ".join(_name(columns, row) for row in rows[:_NAMED]) + rest


def _name(columns: Columns, row: int) -> str:
    workload, task, repeat, pair = (
        str(columns[name][row]) if name in columns else "" for name in ("workload", "task", "repeat", "pair")
    )
    if task == workload:
        which = f"pair {printable(pair)}" if pair else f"repeat {printable(repeat)}" * bool(repeat)
        return which if which and task == ONLY_WORKLOAD else f"{printable(task)} {which}".rstrip()
    place = "" if workload == ONLY_WORKLOAD else f"{printable(workload)}/"
    return place + printable(task) + f" repeat {printable(repeat)}" * bool(repeat)
