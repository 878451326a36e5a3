"""How much costs vary, for planning: from earlier trials, or from the plan's assumption."""

from dataclasses import dataclass

import numpy as np

from paircost.analysis.groups import Floats
from paircost.analysis.trials import Matches, Trials
from paircost.plan.design import Design
from paircost.sources.frame import TrialFrame

FEWEST_PRIOR_UNITS = 5
ASSUMED_SIZE_SPREAD_PCT = 50  # of a pool's tasks
_ASSUMED_UNITS = 20_000


@dataclass(frozen=True, eq=False)
class Noise:
    """Units to draw from, each arm scaled to a mean of 1."""

    baseline: Floats
    arm: Floats
    repeats: float = 1  # the trials behind each of those values
    run_share: float = 1  # of their variance: the part that more repeats would average away
    from_prior: bool = False
    run_share_measured: bool = False

    @property
    def variance(self) -> float:
        return float(np.var(self.arm - self.baseline, ddof=1))

    def variance_factor(self, repeats: int) -> float:
        """The variance of a unit with this many repeats, over that of these units."""
        return 1 - self.run_share + self.run_share * self.repeats / repeats


def assumed_noise(design: Design, pool_repeats: int | None) -> Noise:
    """Log-normal costs with the spreads that the plan states. `pool_repeats` is None for a single task."""
    random = np.random.default_rng(0)

    def factors(variance: float) -> Floats:
        return random.lognormal(0, np.sqrt(np.log1p(variance)), _ASSUMED_UNITS)

    repeats = pool_repeats or 1
    run = (design.assume_run_spread_pct / 100) ** 2 / repeats
    task = (design.assume_task_spread_pct / 100) ** 2 / 2 if pool_repeats else 0  # each arm has half
    size = factors((ASSUMED_SIZE_SPREAD_PCT / 100) ** 2 if pool_repeats else 0)
    baseline, arm = (size * factors(task) * factors(run) for _ in range(2))
    return Noise(baseline / baseline.mean(), arm / arm.mean(), repeats, run / (run + task))


class Prior:
    """Earlier trials, matched to a plan's arms by name. Any two arms stand in if they are all that there is."""

    def __init__(self, frame: TrialFrame, arms: list[str], design: Design) -> None:
        self._design = design
        self._trials = trials = Trials.of(frame)
        names = sorted(trials.arms, key=lambda name: name != arms[0]) if len(trials.arms) == 2 else arms
        self._matches = Matches.of(trials, names[0], trials.place)
        self._wanted = np.isin(self._matches.arm, [code for code, name in enumerate(trials.arms) if name in names])
        costs, cells = trials.numbers("cost_usd"), self._matches.cells
        known = ~np.isnan(costs)
        priced = cells.where(known)
        self._means = self._matches.means(costs)
        self._repeats = self._matches.tallies(known)
        self._errors = self._matches.beside(priced.deviation(costs[known]) ** 2 / np.maximum(priced.size, 1))

    def noise(self, workload: str, is_pool: bool) -> Noise | None:
        """Return the noisiest arm's noise on the workload of this name, or on the prior's only one."""
        names = self._trials.workloads
        code = names.index(workload) if workload in names else 0 if len(names) == 1 else None
        if code is None or self._trials.by_task[code] != is_pool:
            return None
        (comparisons,) = np.nonzero(self._wanted & (self._matches.workload.index == code))
        found = [noise for comparison in comparisons.tolist() if (noise := self._of_comparison(comparison))]
        return max(found, key=lambda noise: noise.variance, default=None)

    @property
    def share_differing(self) -> float | None:
        """The share of the units in which the arms differ in success, if enough were scored."""
        units = self._matches.units(self._trials.numbers("success"))
        differences = np.abs(units.arm - units.baseline)[self._wanted[units.groups.index]]
        return float(differences.mean()) if len(differences) >= FEWEST_PRIOR_UNITS else None

    def _of_comparison(self, comparison: int) -> Noise | None:
        keep = (self._means.groups.index == comparison) & ~np.isnan(self._means.baseline + self._means.arm)
        means, errors, repeats = (units.where(keep) for units in (self._means, self._errors, self._repeats))
        if keep.sum() < FEWEST_PRIOR_UNITS or not (means.baseline.any() and means.arm.any()):
            return None
        baseline, arm = means.baseline / means.baseline.mean(), means.arm / means.arm.mean()
        variance = float(np.var(arm - baseline, ddof=1))
        within = errors.baseline / means.baseline.mean() ** 2 + errors.arm / means.arm.mean() ** 2
        measured = bool(np.mean(np.isnan(within)) < 0.5)
        run = float(np.nanmean(within)) if measured else 2 * (self._design.assume_run_spread_pct / 100) ** 2
        share = min(run / variance, 1) if variance else 1
        return Noise(baseline, arm, float(np.mean([repeats.baseline, repeats.arm])), share, True, measured)
