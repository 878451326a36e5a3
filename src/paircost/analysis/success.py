"""Intervals for success: the paired difference in its rate, and dollars per success."""

import numpy as np

from paircost.analysis.groups import Floats, divide
from paircost.analysis.intervals import ALPHA, Estimate, Units, log_ratio_reach, normal_quantile

_BISECTIONS = 40


def success_difference(units: Units, alpha: Floats | float = ALPHA) -> Estimate:
    """The arm's success rate minus the baseline's, in points, with Tango's score interval for paired outcomes.

    A task with repeats counts as a fraction of a gain or a loss, which errs on the wide side.
    """
    groups, difference = units.groups, units.arm - units.baseline
    gained, lost = groups.mean(np.maximum(difference, 0)), groups.mean(np.maximum(-difference, 0))
    slack = divide(normal_quantile(alpha) ** 2, groups.size)
    return Estimate(100 * (gained - lost), -100 * _highest(lost, gained, slack), 100 * _highest(gained, lost, slack))


def units_to_show_margin(margin_pct: float, alpha: float) -> int:
    """The fewest units that show the margin when the two arms never differ in success."""
    return int(normal_quantile(alpha) ** 2 * (100 / margin_pct - 1)) + 1


def _highest(gained: Floats, lost: Floats, slack: Floats) -> Floats:
    """The largest true difference that the score test does not reject."""
    seen = gained - lost
    inside, outside = seen, np.ones_like(seen)
    for _ in range(_BISECTIONS):
        true = (inside + outside) / 2
        linear = (2 - seen) * true - gained - lost
        likeliest_lost = (np.sqrt(np.maximum(linear**2 + 8 * lost * true * (1 - true), 0)) - linear) / 4
        kept = (true - seen) ** 2 <= slack * (2 * likeliest_lost + true * (1 - true))
        inside, outside = np.where(kept, true, inside), np.where(kept, outside, true)
    return inside


def usd_per_success(units: Units) -> Estimate:
    """Mean cost (`units.arm`) over the success rate (`units.baseline`).

    The interval joins one for the mean cost with Wilson's for the rate, on the log scale. So a run with no failure
    still allows for failures that it has not seen.
    """
    groups, successes, costs = units.groups, units.baseline, units.arm
    rate = np.minimum(groups.mean(successes), 1)
    rate[rate == 0] = np.nan
    slack = divide(normal_quantile(ALPHA) ** 2, groups.size)
    reach = np.sqrt(slack * rate * (1 - rate) + slack**2 / 4)
    rate_down = np.log(rate * (1 + slack) / (rate + slack / 2 - reach))
    rate_up = np.log((rate + slack / 2 + reach) / (rate * (1 + slack)))
    cost_down, cost_up = log_ratio_reach(Units(groups, np.ones_like(costs), costs, units.trial), ALPHA)
    correlation = np.nan_to_num(groups.correlation(costs, successes))

    def joined(of_cost: Floats, of_rate: Floats) -> Floats:
        return np.sqrt(np.maximum(of_cost**2 + of_rate**2 - 2 * correlation * of_cost * of_rate, 0))

    value = groups.mean(costs) / rate
    return Estimate(value, value * np.exp(-joined(cost_down, rate_up)), value * np.exp(joined(cost_up, rate_down)))
