"""The analysis in sentences, for a pre-registration and for the foot of a report."""

from paircost.analysis.looks import FIRST_LOOK
from paircost.analysis.race import HOPELESS_CHANCE, PILOT_ERROR, PILOT_UNITS, RUNNING_SHARE
from paircost.plan.design import Design

_INTERVALS = {
    "paired-t": "the 95% t interval of the paired differences, divided by the baseline's mean",
    "ratio": "a 95% jackknife interval for the ratio of the means, widened for skewed costs",
}


def describe_analysis(design: Design, arms: int = 2) -> list[str]:
    """Return the paragraphs that register the analysis of a plan with this design and this many arms."""
    sentences = [
        "Every valid measured pair counts, and no outlier is dropped. A failed trial counts with its cost. "
        "In a pool the unit is the task, and its repeats are averaged.",
        _estimate(design, arms),
        'The verdict is "less" or "more" only when the interval excludes zero. Otherwise there is no clear difference, '
        "which is no proof of equality.",
        _decision(design, arms),
    ]
    if design.equivalence_margin_pct:
        margin = f"±{design.equivalence_margin_pct:g}%"
        sentences.append(f"An arm's cost is equivalent to the baseline's when the whole interval lies within {margin}.")
    sentences += [
        _stopping(design),
        "Also reported: the median paired change, wins, success in each arm with an interval for the difference, "
        "dollars per success, and a row pooled over all workloads.",
    ]
    return sentences


def what_counts_against(design: Design) -> str:
    margin = design.success_margin_pct
    lower = f"A success rate not shown to be within {margin:g} points of" if margin else "A lower success rate than"
    unscored = "more unscored trials than the baseline has there"
    if design.success_rule == "margin":
        lower, unscored = "A success rate shown to be lower than", f"{margin:g} points {unscored}"
    return (
        f"{lower} the baseline's on any workload, {unscored}, any upstream 400 "
        "in the treatment, any other 4xx but a 429 in its trials that count, or dropped attempts that could hide a "
        "higher cost."
    )


def what_voids_a_pair(design: Design) -> str:
    others = "a trial with no answer or in the wrong arm, a ledger below the client's tokens, or a change in the freeze"
    if design.rate_limits == "rerun":
        return f"A pair is invalid after a 429, an upstream error that ends a trial, a call of unknown cost, {others}."
    return (
        "The meter waits out a 429 or a passing upstream error, and a call whose cost is partly known counts with an "
        f"estimate. A pair is invalid after a broken upstream or account, a mostly unknown cost, {others}."
    )


def method_note(design: Design, arms: int) -> str:
    counted = "No outlier is dropped, and failures count with their cost."
    return f"{_estimate(design, arms)} {counted} {_decision(design, arms)}"


def _estimate(design: Design, arms: int) -> str:
    text = f"The change is mean(arm − baseline) ÷ mean(baseline), with {_INTERVALS[design.interval]}."
    if arms > 2 and design.interval == "ratio":
        text += f" The 95% holds for all {arms - 1} comparisons of a workload together."
    elif arms > 2:
        text += f" It is not adjusted for the {arms - 1} arms that face the baseline."
    if design.stopping != "fixed":
        text += " It is widened so that the 95% holds over all the looks at the data."
    return text


def _decision(design: Design, arms: int) -> str:
    if design.success_rule == "any-lower":
        return "The decision is to switch if the arm costs less over all workloads, with nothing against its success."
    shared = f", shared among the {arms - 1} arms" * (arms > 2)
    return (
        "The decision is to switch if, over all workloads, the arm costs less and a loss of "
        f"{design.success_margin_pct:g} points of success is ruled out, one-sided at 5%{shared}. It is to keep the "
        "baseline if the arm is shown to be no cheaper, to succeed less often, or to do clear harm on one workload."
    )


def _stopping(design: Design) -> str:
    if design.stopping == "fixed":
        return "All the planned pairs run, and none is added after the data are seen."
    looks = (
        "the planned pairs are the most that may run. The data are looked at after "
        f"{FIRST_LOOK} pairs (tasks, in a pool), after every second one up to 16, then in steps of up to a quarter."
    )
    if design.stopping == "race":
        return (
            f"This is a race: {looks} Every arm runs until a look has {PILOT_UNITS} or more, which ranks the arms by "
            "cost. The arm of rank k gets a share of the 5% in proportion to 1 ÷ k². The cheapest then run beside the "
            f"baseline, as many as together cost {RUNNING_SHARE:.0%} of it, and the others wait. An arm stops when it "
            f"is decided, when its chance of a switch falls below {HOPELESS_CHANCE:.0%}, or when it is dearer than "
            f"one that has won ({PILOT_ERROR - 1:.0%} dearer, if it is waiting). Each comparison uses only the pairs "
            "in which both arms ran."
        )
    if design.stops_on_decisions:
        rule = "The workloads advance together, and stop at the first look at which every arm is decided"
        if design.equivalence_margin_pct:
            rule += ". An arm that is no cheaper must be shown to be worse, too dear, or within both margins"
    else:
        clear = 'has a verdict of "less" or "more"' + (" or is equivalent" if design.equivalence_margin_pct else "")
        settled = ", and is clearly within or beyond the success margin" if design.success_margin_pct else ""
        rule = f"A workload stops at the first look at which every arm {clear}{settled}"
    return f"Stopping is sequential: {looks} {rule}. Later pairs never enter the estimate."
