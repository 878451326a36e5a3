"""The decision on each arm with its reason, and the recommendation that opens every view."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from paircost.analysis.analyse import Analysis
from paircost.analysis.more_pairs import pairs_to_decide
from paircost.analysis.results import Comparison, Decision
from paircost.analysis.standing import decide
from paircost.report.blocks import Block, Formatters, Heading, Headline, Paragraph, Table
from paircost.report.figures import dollars, percent, signed, span
from paircost.report.model import recommended
from paircost.report.sections.verdicts import (
    VERBS,
    WHY_WITHHELD,
    cost_headline,
    never_varies,
    successes,
    why_no_interval,
)
from paircost.util.wording import join_truncated, pluralize

_WORDS = {"switch": "switch", "keep": "keep baseline", "undecided": "not yet known"}
_MOST_EXPLAINED = 40
_WIDEST_RATIO = 100  # of an interval's ends


def decisions_of(analysis: Analysis) -> list[Decision]:
    parts = defaultdict(list)
    for row in analysis.comparisons:
        parts[row["arm"]].append(row)
    of_baseline = {each["workload"] for each in analysis.arms if each["arm"] == analysis.baseline}
    due = [row["workload"] for row in analysis.workloads if row["workload"] in of_baseline or not row["recorded_pairs"]]
    return [_decision(analysis, row, parts[row["arm"]], due) for row in analysis.overall]


def _decision(analysis: Analysis, row: Comparison, parts: list[Comparison], workloads: list[str]) -> Decision:
    harmed = [part for part in parts if part["worse"]]
    doubt = _success_doubt(analysis, row, parts, workloads)
    decision = decide(
        cheaper=row["verdict"] == "less",
        not_cheaper=row["verdict"] == "more" or bool(row["equivalent"]),
        as_good=doubt is None,
        worse=bool(harmed) or (row["worse"] and analysis.design.success_rule == "margin"),
    )
    cost, margin, more_pairs = _cost_clause(analysis, row), analysis.design.success_margin_pct, None
    if decision == "switch":
        held = f"a loss of {margin:g} points of success is ruled out" if margin else "it succeeded no less often"
        reason = f"{cost}, and {held}."
    elif decision == "keep" and harmed and len(parts) > 1:
        where = join_truncated((f"{part['workload']} ({successes(part)})" for part in harmed), 3)
        reason = f"It succeeds less often on {where}."
    elif decision == "keep":
        reason = f"It succeeds less often ({successes(row)})." if row["worse"] else f"{cost}."
    else:
        link = {"less": ", but", None: ". Also,"}.get(row["verdict"], ", and")
        reason = f"{cost}{link} {doubt}." if doubt else f"{cost}."
        reason, more_pairs = _why_dropped(analysis, row) + reason, pairs_to_decide(row, analysis.design)
    usd = row.get("baseline_mean_usd"), row.get("arm_mean_usd")
    found = Decision(
        arm=row["arm"],
        decision=decision,
        reason=reason,
        more_pairs=more_pairs,
        more_usd=more_pairs * (usd[0] + usd[1]) if more_pairs and usd[0] is not None and usd[1] is not None else None,
        pairs=row["pairs"],
        change_pct=row["change_pct"],
        verdict=row["verdict"],
        equivalent=row["equivalent"],
        success_change_points=row["success_change_points"],
        non_inferior=doubt is None and not harmed if margin else None,
    )
    if row.get("rehearsal"):
        found["rehearsal"] = True
    return found


def _cost_clause(analysis: Analysis, row: Comparison) -> str:
    less, more, noun = VERBS[analysis.metric]
    if row["withheld_change_pct"] is not None:
        return f"There is no verdict on its {noun}: {WHY_WITHHELD}"
    if row["change_pct"] is None or row["verdict"] is None:
        return f"There is no verdict on its {noun}: {why_no_interval(analysis, row)}"
    if row["equivalent"] and row["verdict"] != "less":
        return f"It is equivalent in {noun}, within ±{analysis.design.equivalence_margin_pct:g}%"
    if row["verdict"] != "same":
        return "It " + (less if row["verdict"] == "less" else more).replace("{} ", "")
    return f"There is no clear difference in {noun}" + f" from {row['baseline']}" * (row["arm"] in analysis.dropped)


def _success_doubt(analysis: Analysis, row: Comparison, parts: list[Comparison], workloads: list[str]) -> str | None:
    """Return what keeps the arm from counting as good enough, if anything."""
    if row["success_change_points"] is None:
        return "no pair has both trials scored, so nothing is known of its success"
    if not row["arm_successes"]:
        return "it never succeeded"
    compared = {part["workload"] for part in parts if part["n"] or part["unknown"]}
    if unstarted := [name for name in workloads if name not in compared]:
        return f"it has not run on {join_truncated(unstarted, 3)}"
    if any(each["non_inferior"] is False for each in (parts if analysis.design.success_rule == "any-lower" else [row])):
        return f"a loss of {analysis.design.success_margin_pct:g} points of success is not ruled out"
    return None


def _why_dropped(analysis: Analysis, row: Comparison) -> str:
    if (dropped := analysis.dropped.get(row["arm"])) is None:
        return ""
    why = "it was unlikely to win in the planned pairs"
    if winner := dropped.dearer_than:
        why = f"{winner} had won" if row["change_pct"] is None else f"it looked dearer than {winner}, which had won"
    return f"It left the race because {why}. "


def headlines(analysis: Analysis, decisions: Sequence[Decision]) -> list[Headline]:
    """Return the recommendation, then the figures of the arm that it turns on."""
    if not decisions:
        return [Headline.of("No verdict: no valid pair has been measured")]
    baseline, choice = analysis.baseline, recommended(decisions, analysis.baseline)
    first = ranked(decisions)[0]
    claim = {None: "Not yet known", baseline: f"Keep {baseline}"}.get(choice, f"Switch to {choice}")
    rest = (
        first["reason"]
        if choice == first["arm"]
        else f"On {first['arm']}: {first['reason'][0].lower()}{first['reason'][1:]}"
    )
    row = next(row for row in analysis.overall if row["arm"] == first["arm"])
    rest += _to_settle(analysis, first, row)
    if len(decisions) > 1:
        counts = Counter(_label(analysis, each) for each in ranked(decisions))
        rest += f" Of {len(decisions)} arms: {', '.join(f'{word} ({count})' for word, count in counts.items())}."
    parts = [part for part in analysis.comparisons if part["arm"] == first["arm"]]
    return [Headline.of(claim, rest), cost_headline(analysis, row, parts)]


def _to_settle(analysis: Analysis, decision: Decision, row: Comparison) -> str:
    """Return what a new study needs, unless more of the same trials would settle nothing."""
    change, lost, design = row["change_pct"], -(row["success_change_points"] or 0), analysis.design
    all_failed = row["arm_scored"] and not (row["arm_successes"] or row["baseline_successes"])
    has_no_change = (row["n"] or row["unknown"]) and (change is None or (change == 0 and never_varies(row)))
    if not (pairs := decision["more_pairs"]) or all_failed or has_no_change:
        return ""
    scored = "scored " * (row["success_change_points"] is None)
    tasks = f" on {math.ceil(pairs * row['n'] / row['pairs']):,} tasks" if row["pairs"] > row["n"] else ""
    usd = "" if decision["more_usd"] is None else f", for about {dollars(decision['more_usd'])},"
    end = "rule it out" if lost >= (design.success_margin_pct or math.inf) else "settle it"
    text = f" A new study of about {pluralize(pairs, f'{scored}pair')}{tasks}{usd} would probably {end}"
    if end == "settle it" and row["verdict"] == "same" and not design.equivalence_margin_pct:
        text += ", unless there is no real difference, which takes an equivalence margin to show"
    return f"{text}."


def ranked(decisions: Sequence[Decision]) -> list[Decision]:
    """Return the arms to switch to, cheapest first, then the undecided, the most promising first, then the rest."""
    order = ("switch", "undecided", "keep")

    def rank(each: Decision) -> tuple[float, ...]:
        promise = (each["verdict"] != "less", -each["pairs"], -min(each["success_change_points"] or 0, 0))
        return order.index(each["decision"]), *(promise if each["more_pairs"] else ()), each["change_pct"] or 0

    return sorted(decisions, key=rank)


def decision_table(analysis: Analysis, decisions: Sequence[Decision]) -> Iterator[Block]:
    """Yield a row for each arm, if there are several."""
    if len(decisions) < 2:
        return
    rows, shown = {row["arm"]: row for row in analysis.overall}, ranked(decisions)
    labels = {"Arm": [each["arm"] for each in shown], "Decision": [_label(analysis, each) for each in shown]}
    figures: Formatters = {
        "Pairs": lambda each: f"{each['pairs']:,}",
        analysis.metric.capitalize(): lambda each: percent(each["change_pct"]),
        "95% interval": lambda each: _interval(rows[each["arm"]]),
        "Success, points": lambda each: signed(each["success_change_points"]),
    }
    yield Heading(f"Each arm against {analysis.baseline}", id="decisions", short="Decisions")
    yield Table.of(shown, labels, figures)
    for each in shown[:_MOST_EXPLAINED]:
        yield Paragraph(f"{each['arm']}: {each['reason']}{_to_settle(analysis, each, rows[each['arm']])}", "item")


def _interval(row: Comparison) -> str:
    """Return the interval, unless a race's few first pairs leave it too wide to tell anything."""
    low, high = row["interval_pct"] or (0, 0)
    return "too few pairs" if 100 + high > _WIDEST_RATIO * (100 + low) and high > 0 else span(row["interval_pct"])


def _label(analysis: Analysis, decision: Decision) -> str:
    if decision["arm"] in analysis.dropped:
        return "dropped"
    return _WORDS[decision["decision"]]
