"""The gates stage by stage, and the agents' claims."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from paircost.analysis.claims import ClaimRow, claim_rows
from paircost.analysis.scores import Scores
from paircost.analysis.stages import StageRow, stage_rows
from paircost.report.blocks import Heading, Paragraph, Table
from paircost.report.figures import NONE, amount, count, dollars
from paircost.report.model import Finding, Report

MOST_SPELLED_OUT = 8


def add_stages(report: Report, scores: Scores, comparable: bool) -> None:
    report.data["stages"] = rows = stage_rows(scores, comparable)
    telling = {row["workload"] for row in rows if not row["last"] or row["near_misses"]}
    if not (shown := [row for row in rows if row["workload"] in telling]):
        return
    figures: dict[str, Callable[[StageRow], str]] = {"Passes": lambda row: f"{row['passes']}/{row['scored']}"}
    if any(row["near_misses"] for row in shown):
        figures |= {
            "Near": lambda row: f"{row['near_misses']:,}",
            "Distance": lambda row: plain(row["median_distance"]),
        }
    figures |= {
        "$/pass": lambda row: dollars(row["usd_per_pass"]),
        "Passes/$": lambda row: amount(row["passes_per_usd"]),
    }
    notes = ["The last gate decides success."] * any(not row["last"] for row in shown)
    notes += ["Near counts the failures at a gate that have a distance; Distance is their median."] * (
        "Near" in figures
    )
    if comparable:
        figures["Ratio"] = lambda row: NONE if row["arm"] == scores.baseline else times(row["ratio_to_baseline"])
        notes.append(f"Ratio is passes per dollar, against {scores.baseline}.")
    report.sections += [Heading("Gate by gate"), labelled_table(shown, figures), Paragraph(" ".join(notes))]
    report.findings += _over_counts(scores, shown)


def add_claims(report: Report, scores: Scores) -> None:
    report.data["claims"] = rows = claim_rows(scores)
    by_arm: dict[str, list[ClaimRow]] = defaultdict(list)
    for row in rows:
        by_arm[row["arm"]].append(row)
    totals = [_total(own) for own in by_arm.values()]
    pairs = {
        "False claims": ("false_claims", "claimed_successes"),
        "Wrong distances": ("wrong_distances", "claimed_distances"),
        "Crashes recovered": ("recovered", "crashes"),
    }
    columns = {
        name: [f"{total[part]:,} of {total[whole]:,}" for total in totals]
        for name, (part, whole) in pairs.items()
        if any(total[whole] for total in totals)
    }
    if "False claims" in columns:
        columns["Passed unclaimed"] = [f"{total['unclaimed_successes']:,}" for total in totals]
    if columns:
        report.sections += [Heading("Claims and crashes"), Table.of_columns({"Arm": list(by_arm)}, columns)]
    for (arm, own), total in zip(by_arm.items(), totals, strict=True):
        report.findings += _claim_findings(arm, own, total)


def labelled_table(rows: Sequence[Mapping[str, Any]], figures: Mapping[str, Callable[[Any], str]]) -> Table:
    """Each row has its arm, and its workload and gate where the rows differ in them."""
    labels = {name.capitalize(): [row[name] or NONE for row in rows] for name in ("workload", "arm", "gate")}
    telling = {name: values for name, values in labels.items() if name == "Arm" or len(set(values)) > 1}
    return Table.of_columns(telling, {name: [show(row) for row in rows] for name, show in figures.items()})


def on_workload(scores: Scores, workload: str | None) -> str:
    return f" on {workload}" if workload and len(scores.workloads) > 1 else ""


def times(ratio: float | None) -> str:
    return NONE if ratio is None else f"{ratio:,.1f}×" if ratio >= 2 else f"{ratio:.2f}×"


def plain(number: float | None) -> str:
    return NONE if number is None else f"{number:,.10g}"


def _over_counts(scores: Scores, rows: list[StageRow]) -> Iterator[Finding]:
    for (workload, arm), group in groupby(rows, lambda row: (row["workload"], row["arm"])):
        *earlier, last = group
        if counts := [
            f"{row['gate']} by {row['over_count']:,} ({row['passes']:,} pass it)"
            for row in earlier
            if row["over_count"]
        ]:
            message = (
                f"For {arm}{on_workload(scores, workload)}, {last['passes']:,} passed the last gate, {last['gate']}. "
                f"An earlier gate over-counts: {', '.join(counts)}."
            )
            yield Finding("gate_over_counts", message)


def _total(rows: Sequence[Mapping[str, Any]]) -> dict[str, int]:
    return {key: sum(row[key] for row in rows) for key, value in rows[0].items() if isinstance(value, int)}


def _claim_findings(arm: str, rows: list[ClaimRow], total: dict[str, int]) -> Iterator[Finding]:
    if false := total["false_claims"]:
        claims = count(total["claimed_successes"], "claim")
        yield Finding("false_claims", f"Of {claims} of success by {arm}, the gates rejected {false:,}.")
    if wrong := total["wrong_distances"]:
        errors = [(row["worst_claimed_distance"] or 0, row["worst_true_distance"] or 0) for row in rows]
        said, true = map(plain, max(errors, key=lambda error: abs(error[0] - error[1])))
        message = f"{arm} gave {count(wrong, 'wrong distance')}. At worst it said {said}, and the gate measured {true}."
        yield Finding("wrong_distances", message)
    if recovered := total["recovered"]:
        message = (
            f"{count(recovered, 'trial')} of {arm} crashed, but left work that passed the last gate, and so count."
        )
        yield Finding("recovered_work", message)
