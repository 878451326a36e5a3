"""Where each arm stands at one look, and the rule that turns that into a decision."""

from dataclasses import dataclass

import numpy as np

from paircost.analysis.groups import Floats, divide
from paircost.analysis.intervals import change, formula, normal_quantile, success_difference
from paircost.analysis.margin import Differences, margin_score
from paircost.analysis.results import Outcome
from paircost.analysis.row_layout import Levels, pooled
from paircost.analysis.success import judge_margin, suspects_harm
from paircost.analysis.trials import Matches
from paircost.plan.design import Design


def decide(*, cheaper: bool, not_cheaper: bool, as_good: bool, worse: bool) -> Outcome:
    """Return the decision, from what has been shown about an arm."""
    if worse or (not_cheaper and not cheaper):
        return "keep"
    return "switch" if cheaper and as_good else "undecided"


@dataclass(frozen=True)
class Standing:
    """One arm at one look."""

    decision: Outcome
    settled: bool  # more pairs would not be worth their cost
    change_pct: float
    saving_score: float  # in standard errors
    margin_score: float


def standings(matches: Matches, design: Design, levels: Levels, weight: Floats) -> dict[int, Standing]:
    """Return the standing of each arm, by its code."""
    trials, rows, margin = matches.trials, pooled(matches, levels, weight), design.success_margin_pct or 0
    cost = change(rows.weighted(matches.units(trials.numbers("cost_usd"))), formula(design), rows.alpha)
    successes = rows.gather(matches.units(trials.numbers("success")))
    within, worse = judge_margin(matches, rows, success_difference(successes, rows.alpha), margin)
    baseline_workloads = np.unique(trials.workload.index[~np.isin(trials.arm, rows.arm)])
    ran_everywhere = rows.groups.tally(matches.comparison.size > 0) == len(baseline_workloads)
    as_good = within & ran_everywhere & (successes.groups.sum(successes.arm) > 0)
    suspected = suspects_harm(matches, rows, margin)
    cheaper, dearer = cost.verdict == "less", cost.verdict == "more"
    equivalent = cost.within(design.equivalence_margin_pct or 0)
    # With an equivalence margin, a small rise may pass, so only one beyond it ends the study. A race seeks a saving.
    too_dear = dearer & (cost.low > (design.stopping != "race") * (design.equivalence_margin_pct or 0))
    unscored = np.isnan(trials.numbers("success")).all()  # then cost is all that there is to learn
    with np.errstate(divide="ignore", invalid="ignore"):
        log, high = np.log1p(cost.value / 100), np.log1p(cost.high / 100)
        saving_score = -log * divide(normal_quantile(rows.alpha), high - log)
    success_score = margin_score(Differences.of(successes), margin)
    found = {}
    for at, arm in enumerate(rows.arm.tolist()):
        decision = decide(
            cheaper=cheaper[at], not_cheaper=dearer[at] or equivalent[at], as_good=as_good[at], worse=worse[at]
        )
        # Whoever sets an equivalence margin also wants to know that the arm is as good.
        success_known = unscored or (as_good[at] and not suspected[at])
        settled = worse[at] or (success_known if cheaper[at] or equivalent[at] else too_dear[at])
        found[arm] = Standing(decision, bool(settled), cost.value[at], saving_score[at], success_score[at])
    return found
