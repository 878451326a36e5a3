"""The comparisons in words: the answer, with success always beside cost, and what to know before trusting it."""

from collections.abc import Iterator

from paircost.analysis.analyse import Analysis
from paircost.analysis.intervals import FEWEST_UNITS
from paircost.analysis.looks import FIRST_LOOK
from paircost.analysis.results import ArmTotal, Comparison, WorkloadProgress
from paircost.analysis.success import fails_more
from paircost.finding import Finding
from paircost.report.blocks import Headline
from paircost.report.figures import percent, signed, span, unit_count
from paircost.util.wording import join_truncated, pluralize

VERBS = {
    "cost": ("costs {} less", "costs {} more", "cost"),
    "tokens": ("uses {} fewer tokens", "uses {} more tokens", "tokens"),
    "turns": ("takes {} fewer turns", "takes {} more turns", "turns"),
    "time": ("takes {} less time", "takes {} more time", "time"),
}
VERDICT_WORDS = {"less": "less", "more": "more", "same": "no clear difference", None: "no verdict"}
WHY_WITHHELD = "attempts that were dropped or cut short could turn it, since faults strike long trials most"
_NO_WIDTH_PCT = 1e-6


def cost_headline(analysis: Analysis, row: Comparison, parts: list[Comparison]) -> Headline:
    """Return what one arm's overall `row` shows, with success beside cost. `parts` are its rows for each workload."""
    arm, baseline, change = row["arm"], row["baseline"], row["change_pct"]
    less, more, noun = VERBS[analysis.metric]
    first = f"the first {FIRST_LOOK} pairs or tasks of " if analysis.pools_first_look else ""
    workloads = pluralize(sum(part["n"] > 0 for part in parts), "workload")
    scope, rest = f" over {first}{workloads}" if len(parts) > 1 else "", ""
    interval = "no variation" if never_varies(row) else f"interval {span(row['interval_pct'])}"
    if row["withheld_change_pct"] is not None:
        claim = f"No verdict on {arm} against {baseline}{scope}: {WHY_WITHHELD}"
        interval, rest = "", withheld_figures(row)
    elif change is None or row["verdict"] is None:
        claim, interval = f"No verdict on {arm} against {baseline}: {why_no_interval(analysis, row)}", ""
    elif row["verdict"] == "same":
        claim = f"No clear difference in {noun} between {arm} and {baseline}{scope}: {percent(change)}"
        if never_varies(row):
            rest = "That is no proof of equality: a rarer run may differ."
        elif not row["equivalent"]:
            rest = f"That is no proof of equality: the data rule out only {ruled_out(row)}."
    else:
        claim = f"{arm} {(less if change < 0 else more).format(size(change))} than {baseline}{scope}"
    if interval and never_varies(row):  # there is no range to set apart
        claim, interval = f"{claim} ({interval})", ""
    if row["equivalent"]:
        rest += f" The two are equivalent within ±{analysis.design.equivalence_margin_pct:g}%."
    if row["unknown"]:
        rest += f" Left out for an unknown figure: {unit_count(row['unknown'], row['unit'])}."
    return Headline.of(claim, f"{rest} {_success_sentence(analysis, row)}", interval, "plain")


def why_no_interval(analysis: Analysis, row: Comparison) -> str:
    if row["n"] and row["change_pct"] is None:
        return f"{row['baseline']}'s mean {VERBS[analysis.metric][2]} is zero"
    needs = FEWEST_UNITS[analysis.design.interval]
    return f"{unit_count(row['n'], row['unit'])} to compare, and an interval needs {needs}"


def ruled_out(row: Comparison) -> str:
    """Describe the changes that lie outside the interval."""
    low, high = row["interval_pct"] or (0, 0)
    rise = f"a rise of more than {size(high)}"
    return rise if low <= -100 else f"a saving of more than {size(low)} and {rise}"


def _success_sentence(analysis: Analysis, row: Comparison) -> str:
    if not row["arm_scored"]:
        return "No success was scored, so this says nothing about quality."
    unscored = sum(arm["trials"] - arm["scored"] for arm in analysis.arms if arm["arm"] == row["arm"])
    hidden = f" {row['arm']} also has {pluralize(unscored, 'unscored trial')}." if unscored else ""
    return f"Successes: {successes(row)}.{hidden}"


def size(change: float) -> str:
    return percent(abs(change)).replace("+", "")


def falls_short(analysis: Analysis, row: Comparison) -> bool:
    """Return whether the row's success counts against its arm. Under `any-lower`, a margin must be shown."""
    return row["worse"] or (analysis.design.success_rule == "any-lower" and row["non_inferior"] is False)


def never_varies(row: Comparison) -> bool:
    bounds = row["interval_pct"]
    return bounds is not None and bounds[1] - bounds[0] < _NO_WIDTH_PCT


def successes(row: Comparison) -> str:
    own = f"{row['arm']} {row['arm_successes']}/{row['arm_scored']}"
    return f"{own}, {row['baseline']} {row['baseline_successes']}/{row['baseline_scored']}"


def withheld_figures(row: Comparison) -> str:
    counted, possible = percent(row["change_pct"]), percent(row["withheld_change_pct"])
    return f"The trials that count give {counted}; had the others run on, it could be {possible}."


def subject(analysis: Analysis, row: Comparison | ArmTotal) -> str:
    """Name a row by its arm, and by its workload too if there are several."""
    return f"{row['workload']}: {row['arm']}" if len(analysis.workloads) > 1 else row["arm"]


def unfinished(analysis: Analysis) -> list[WorkloadProgress]:
    return [row for row in analysis.workloads if row["used_pairs"] < row["planned_pairs"] and not row["stopped_early"]]


def analysis_findings(analysis: Analysis) -> Iterator[Finding]:
    if analysis.departures:
        yield Finding("exploratory", f"This is not the registered analysis: {'; '.join(analysis.departures)}.")
    if short := unfinished(analysis):
        listed = join_truncated(f"{row['workload']} has {row['used_pairs']} of {row['planned_pairs']}" for row in short)
        yield Finding("incomplete", f"The run has fewer valid pairs than planned: {listed}.")
    if analysis.pools_first_look:
        yield Finding(
            "pooled_first_look",
            f"The pooled row uses only the first {FIRST_LOOK} pairs or tasks of each workload. Over so many workloads, "
            "the later ones would bias it, because they ran only where the answer was still unclear.",
        )
    yield from _success_findings(analysis)
    # A run stops as soon as its answer is clear, so one pair fewer would nearly always have left it unclear.
    stopped = {row["workload"] for row in analysis.workloads if row["stopped_early"]}
    for row in analysis.all_rows:
        decided_early = analysis.design.stops_on_decisions and (bool(stopped) or analysis.design.stopping == "race")
        yield from _cost_findings(analysis, row, decided_early or row["workload"] in stopped)
    allowed_pct = (analysis.design.success_margin_pct or 0) * (analysis.design.success_rule == "margin")
    scored_somewhere = any(arm["scored"] for arm in analysis.arms)
    baselines = {arm["workload"]: arm for arm in analysis.arms if arm["arm"] == analysis.baseline}
    for arm in analysis.arms:
        if scored_somewhere and (unscored := arm["trials"] - arm["scored"]):
            baseline = baselines.get(arm["workload"], arm)
            excess_pct = 100 * (unscored - baseline["trials"] + baseline["scored"]) / arm["trials"]
            yield Finding(
                "unscored",
                f"{subject(analysis, arm)} has {pluralize(unscored, 'unscored trial')}. Such a trial is neither a "
                f"success nor a failure, but its cost counts.",
                # The arm's own work may be what breaks the gate.
                against_treatment=excess_pct > allowed_pct,
            )


def _success_findings(analysis: Analysis) -> Iterator[Finding]:
    margin, any_lower = analysis.design.success_margin_pct, analysis.design.success_rule == "any-lower"
    harmed = {row["arm"] for row in analysis.comparisons if row["worse"]}
    overall = [] if any_lower else [row for row in analysis.pooled if row["arm"] not in harmed]
    for row in [*analysis.comparisons, *overall]:
        name, bounds = subject(analysis, row), row["success_interval_points"]
        evidence = f"the interval is {span(bounds, signed)} points" if bounds else "no pair has both trials scored"
        if row["worse"] and not any_lower:
            message = f"{name} succeeds less often than {row['baseline']} ({successes(row)}): {evidence}."
            yield Finding("lower_success", message, against_treatment=True)
        if any_lower and fails_more(row):
            excused = f" That is within the margin of {margin:g} points." if row["non_inferior"] else ""
            message = f"{name} succeeded less often than {row['baseline']} ({successes(row)}).{excused}"
            yield Finding("lower_success", message, against_treatment=not row["non_inferior"])
        if any_lower and row["non_inferior"] is False:
            message = f"{name} is not shown to be within {margin:g} points of {row['baseline']}'s success: {evidence}."
            yield Finding("success_margin_not_met", message, against_treatment=True)


def _cost_findings(analysis: Analysis, row: Comparison, stopped_early: bool) -> Iterator[Finding]:
    name = subject(analysis, row)
    if row["withheld_change_pct"] is not None:
        advice = ' With rate_limits = "wait", a passing error voids no pair.' * (analysis.design.rate_limits == "rerun")
        looks_better = row["withheld_change_pct"] > (row["change_pct"] or 0)
        message = f"{name} has no verdict: {WHY_WITHHELD}. {withheld_figures(row)}{advice}"
        yield Finding("verdict_withheld", message, looks_better)
    elif row["n"] and row["change_pct"] is None:
        yield Finding("zero_baseline", f"{name} has no percentage, because {row['baseline']}'s mean is zero.")
    elif row["verdict"] is None:
        has, needs = unit_count(row["n"], row["unit"]), FEWEST_UNITS[analysis.design.interval]
        yield Finding("too_few_pairs", f"{name} has {has} to compare with {row['baseline']}; it needs {needs}.")
    elif never_varies(row):
        message = f"{name}'s change was the same every time, so its interval has no width and misses rarer runs."
        yield Finding("no_variation", message)
    if row["verdict_rests_on"] and not stopped_early:
        verdict, without = (VERDICT_WORDS[each] for each in (row["verdict"], row["verdict_without"]))
        message = f'{name}\'s verdict changes from "{verdict}" to "{without}" if {row["verdict_rests_on"]} is left out.'
        yield Finding("fragile_verdict", message)
