"""The estimates and their intervals: the change in mean cost, the difference in success, and dollars per success."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from paircost.analysis.groups import Flags, Floats, Groups, Ints, divide
from paircost.plan.design import Design, IntervalKind

ALPHA = 0.05
Verdict = Literal["less", "more", "same"]
Formula = IntervalKind | Literal["ratio-v1"]  # `ratio` without Fieller's limit, as earlier locks registered it
# Where costs fall in two clusters, two pairs agree closely by chance one time in eight.
FEWEST_UNITS: dict[IntervalKind, int] = {"ratio": 3, "paired-t": 2}

_ROUNDING_PCT = 1e-9  # a change below this is floating-point error, not evidence
_LARGEST_SHARE = 0.999  # keeps the jackknife finite when one unit holds an arm's whole cost
_WIDEST_LOG = 30.0
_MOST_IMPLIED_SKEW = 3.0
_SHARED_SPREAD = 0.75
_FAR_LOG = float(np.log(2))  # nearer than this, the jackknife covers better than Fieller's limit
_BISECTIONS = 40


@dataclass(frozen=True)
class Units:
    """The independent observations of many comparisons: pairs, or each task's means where a pool has repeats."""

    groups: Groups  # the comparison that each unit belongs to
    baseline: Floats
    arm: Floats
    trial: Ints  # one of the unit's trials, to name and order it by

    @classmethod
    def of_rows(cls, baseline: Floats, arm: Floats) -> Self:
        """A comparison for each row of two matrices."""
        return cls(Groups.of_rows(*baseline.shape), baseline.ravel(), arm.ravel(), np.arange(baseline.size))

    def where(self, keep: Flags | Ints) -> "Units":
        return Units(self.groups.where(keep), self.baseline[keep], self.arm[keep], self.trial[keep])

    @property
    def known(self) -> "Units":
        return self.where(~np.isnan(self.baseline + self.arm))


@dataclass(frozen=True)
class Estimate:
    """A figure and its interval for each group. NaN where there is none."""

    value: Floats
    low: Floats
    high: Floats

    @property
    def bounds(self) -> Floats:
        return np.column_stack((self.low, self.high))

    @property
    def excludes_zero(self) -> Flags:
        return (self.high < -_ROUNDING_PCT) | (self.low > _ROUNDING_PCT)

    @property
    def verdict(self) -> NDArray[np.object_]:
        words = np.where(self.excludes_zero, np.where(self.high < 0, "less", "more"), "same").astype(object)
        words[np.isnan(self.low)] = None
        return words

    def within(self, margin: float) -> Flags:
        return (self.low > -margin) & (self.high < margin)


def formula(design: Design, kind: IntervalKind | None = None) -> Formula:
    """Return the formula that a design registered for an interval, by default its own."""
    kind = kind or design.interval
    return "ratio-v1" if kind == "ratio" and design.interval_version == 1 else kind


def change_pct(units: Units) -> Floats:
    return 100 * divide(units.groups.sum(units.arm - units.baseline), units.groups.sum(units.baseline))


def change(units: Units, kind: Formula, alpha: Floats | float = ALPHA) -> Estimate:
    """100 × mean(arm − baseline) ÷ mean(baseline), with an interval that misses with probability `alpha`."""
    value = change_pct(units)
    if kind == "paired-t":
        groups = units.groups
        error = divide(groups.deviation(units.arm - units.baseline), np.sqrt(groups.size))
        reach = 100 * divide(_t_quantile(groups.size, alpha) * error, groups.mean(units.baseline))
        return Estimate(value, value - reach, value + reach)
    down, up = (log_ratio_reach if kind == "ratio" else _jackknife_reach)(units, alpha)
    return Estimate(value, value + (100 + value) * np.expm1(-down), value + (100 + value) * np.expm1(up))


def log_ratio_reach(units: Units, alpha: Floats | float) -> tuple[Floats, Floats]:
    """How far the interval for log(mean arm ÷ mean baseline) reaches below and above its estimate.

    Where one unit holds much of an arm's cost, the log scale magnifies the jackknife's error far beyond anything in
    the data. So an end more than a factor of two away comes in to Fieller's limit, but no nearer than that factor.
    """
    down, up = _jackknife_reach(units, alpha)
    if not (np.fmax(down, up) > _FAR_LOG).any():
        return down, up
    most_down, most_up = np.maximum(_fieller_reach(units, alpha), _FAR_LOG)
    return np.where(most_down < down, most_down, down), np.where(most_up < up, most_up, up)


def _fieller_reach(units: Units, alpha: Floats | float) -> Floats:
    """How far down and up lie the ratios r that a t test of arm − r × baseline keeps. NaN where they have no limit.

    The test is made strict, for skewed costs: it gives up two degrees of freedom, and allows for a skewness of 1.
    """
    groups, size = units.groups, units.groups.size
    errors = np.maximum(_t_quantile(size - 2, alpha) + _per_skew(size, alpha), _least_errors(units, alpha))
    baseline, arm = (_shares(groups, costs) - 1 / size[groups.index] for costs in (units.baseline, units.arm))
    scale = errors**2 * divide(size, size - 1)
    of_arm, of_baseline, of_both = (1 - scale * groups.sum(each) for each in (arm**2, baseline**2, arm * baseline))
    root = of_both + np.sqrt(np.maximum(of_both**2 - of_arm * of_baseline, 0))
    divisors = np.array([of_arm, of_baseline])
    reach: Floats = np.log(np.maximum(root / np.where(divisors > 0, divisors, np.nan), 1))
    return reach


def _jackknife_reach(units: Units, alpha: Floats | float) -> tuple[Floats, Floats]:
    """The reach of a jackknife t interval, down and up.

    Each end is moved out for the dear runs that a small sample tends to miss: the arm's would raise the ratio, and the
    baseline's would lower it.
    """
    groups, size = units.groups, units.groups.size
    pulls = groups.centred(influence(units))
    variance = groups.mean(pulls**2)
    error = np.sqrt(np.where(size >= FEWEST_UNITS["ratio"], (size - 1) * variance, np.nan))
    seen_skew = np.nan_to_num(divide(groups.mean(pulls**2 * pulls), variance**1.5))
    quantile, per_skew, least = _t_quantile(size, alpha), _per_skew(size, alpha), _least_errors(units, alpha)
    baseline_spread, arm_spread = (
        np.nan_to_num(divide(groups.deviation(costs), groups.mean(costs))) for costs in (units.baseline, units.arm)
    )

    def reach(spread: Floats, other_spread: Floats, seen: Floats) -> Floats:
        # A sample's own skewness is lowest just when it has missed the tail, so its spread sets a floor: log-normal
        # costs have a skewness of about three times their relative spread. A tail seen in one arm may be the other's.
        implied = np.minimum(3 * np.maximum(spread, _SHARED_SPREAD * other_spread), _MOST_IMPLIED_SKEW)
        errors: Floats = np.fmax(quantile + per_skew * np.maximum(implied, seen), least)
        return np.minimum(error * errors, _WIDEST_LOG)

    return reach(baseline_spread, arm_spread, -seen_skew), reach(arm_spread, baseline_spread, seen_skew)


def _per_skew(size: Ints, alpha: Floats | float) -> Floats:
    """The standard errors that a skewness of 1 adds to an end, by the Edgeworth expansion of t."""
    return divide(2 * normal_quantile(alpha) ** 2 + 1, 6 * np.sqrt(size))


def _least_errors(units: Units, alpha: Floats | float) -> Floats:
    """The t for Kish's count of units: where a few dear tasks hold most of the bill, the others add little evidence."""
    groups = units.groups
    share = (_shares(groups, units.baseline) + _shares(groups, units.arm)) / 2
    size: Floats = np.maximum(divide(groups.sum(share) ** 2, groups.sum(share**2)), 2)
    return _t_quantile(size.round(2), alpha)  # published intervals rest on this rounding


def _shares(groups: Groups, values: Floats) -> Floats:
    totals = groups.sum(values)
    shares: Floats = values / np.where(totals > 0, totals, 1)[groups.index]
    return shares


def influence(units: Units) -> Floats:
    """How much the log of the ratio of means falls when each unit is left out."""

    def log_of_rest(values: Floats) -> Floats:
        return np.log1p(-np.minimum(_shares(units.groups, values), _LARGEST_SHARE))

    return log_of_rest(units.baseline) - log_of_rest(units.arm)


def normal_quantile(alpha: Floats | float) -> Floats:
    """The z beyond which `alpha` lies, in both tails together."""
    distinct, which = np.unique(alpha, return_inverse=True)
    return np.array([-NormalDist().inv_cdf(each / 2) for each in distinct.tolist()])[which]


def _t_quantile(size: Ints | Floats, alpha: Floats | float) -> Floats:
    from scipy.special import stdtrit  # 0.2 s and 25 MB, which a run need not carry until its report

    quantile: Floats = -stdtrit(np.where(size > 1, size - 1, np.nan), alpha / 2)
    return quantile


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
        kept = (true - seen) ** 2 <= slack * variance_at(gained, lost, true)
        inside, outside = np.where(kept, true, inside), np.where(kept, outside, true)
    return inside


def variance_at(gained: Floats, lost: Floats, true: Floats | float) -> Floats:
    """The likeliest variance of one unit's difference in success, given the shares seen and the true difference."""
    linear = (2 - (gained - lost)) * true - gained - lost
    likeliest_lost = (np.sqrt(np.maximum(linear**2 + 8 * lost * true * (1 - true), 0)) - linear) / 4
    variance: Floats = 2 * likeliest_lost + true * (1 - true)
    return variance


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
    cost_down, cost_up = _jackknife_reach(Units(groups, np.ones_like(costs), costs, units.trial), ALPHA)
    correlation = np.nan_to_num(groups.correlation(costs, successes))

    def joined(of_cost: Floats, of_rate: Floats) -> Floats:
        return np.sqrt(np.maximum(of_cost**2 + of_rate**2 - 2 * correlation * of_cost * of_rate, 0))

    value = groups.mean(costs) / rate
    return Estimate(value, value * np.exp(-joined(cost_down, rate_up)), value * np.exp(joined(cost_up, rate_down)))
