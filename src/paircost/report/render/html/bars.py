"""Bars for success, for the gates, and for where the money went."""

from collections import defaultdict
from typing import Any

from paircost.analysis.analyse import Analysis
from paircost.analysis.row_layout import POOLED
from paircost.report.figures import NONE, dollars
from paircost.report.render.html.charts import Bar, Bars, left_out
from paircost.report.render.html.pairs import drawn_rows

_MOST_BARS = 48


def success_bars(analysis: Analysis) -> Bars | None:
    rows, not_drawn = drawn_rows(analysis)
    if len(rows) > _MOST_BARS // 6 and analysis.pooled:
        rows = [row for row in rows if row["workload"] == POOLED]
    # Arms share the baseline's bar only if it has the same count against each.
    counts = {(row["workload"], row["baseline_successes"], row["baseline_scored"]) for row in rows}
    shared = len(counts) == len({row["workload"] for row in rows})
    groups: dict[str, list[Bar]] = defaultdict(list)
    for row in rows:
        names = [row["workload"]] * (len(analysis.workloads) > 1) + [row["arm"]] * (not shared)
        if not (group := groups[" · ".join(names)]):
            group.append(_rate_bar(row["baseline"], row["baseline_successes"], row["baseline_scored"], True))
        group.append(_rate_bar(row["arm"], row["arm_successes"], row["arm_scored"], False))
    return _limited(groups, f"Successes, out of the scored trials that have a partner.{not_drawn}")


def gate_bars(stages: list[dict[str, Any]], baseline: str) -> Bars | None:
    staged = {row["workload"] for row in stages if not row["last"]}
    groups: dict[str, list[Bar]] = defaultdict(list)
    for row in (row for row in stages if row["workload"] in staged):
        name = f"{row['workload']}: {row['arm']}" if len(staged) > 1 else row["arm"]
        groups[name].append(_rate_bar(row["gate"] or NONE, row["passes"], row["scored"], row["arm"] == baseline))
    return _limited(groups, "The trials that got through each gate.")


def money_bars(money: list[dict[str, Any]], arm: str) -> Bars | None:
    rows = [row for row in money if row["arm"] == arm]
    pairs = sum(row["pairs"] for row in rows)
    means: dict[str, list[float]] = defaultdict(lambda: [0, 0])
    for row in rows:
        for name, usd in row["usd_by_class"].items():
            for at, side in enumerate(("baseline", "arm")):
                means[name.replace("_", " ")][at] += usd[side] * row["pairs"] / pairs
    longest = max((usd for both in means.values() for usd in both), default=0) or 1
    groups = {
        name: [
            Bar(rows[0]["baseline"], max(100 * baseline / longest, 0), dollars(baseline), "baseline"),
            Bar(arm, max(100 * own / longest, 0), dollars(own), "arm"),
        ]
        for name, (baseline, own) in means.items()
    }
    return _limited(groups, "The mean cost of a trial, by class of token.")


def _rate_bar(label: str, passes: int, scored: int, is_baseline: bool) -> Bar:
    text = f"{passes:,}/{scored:,}" if scored else NONE
    return Bar(label, 100 * passes / (scored or 1), text, "baseline" if is_baseline else "arm")


def _limited(groups: dict[str, list[Bar]], caption: str) -> Bars | None:
    """Return a chart of as many bars as fit, or None if there are none."""
    shown, remaining = {}, _MOST_BARS
    for name, bars in groups.items():
        if remaining > 0:
            shown[name] = bars[:remaining]
            remaining -= len(shown[name])
    total = sum(map(len, groups.values()))
    return Bars(shown, caption + left_out(_MOST_BARS - remaining, total, "bars")) if shown else None
