"""A plan's chance of deciding to switch to an arm that is cheaper and as good, and the size that this needs."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from paircost.analysis.groups import Floats
from paircost.analysis.intervals import ALPHA, Units, change, formula
from paircost.analysis.looks import common_looks
from paircost.analysis.margin import Differences, look_levels, rules_out_loss
from paircost.analysis.more_pairs import WANTED_POWER
from paircost.analysis.noise import assumed_noise
from paircost.analysis.power import PowerForecast, SimulatedDesign
from paircost.analysis.sequential import alpha_with_looks
from paircost.plan.design import Design
from paircost.plan.fields import MOST_PAIRS

_RUNS = 2_000
_RARELY_DIFFERING = 0.05
_SIZES = np.unique(np.geomspace(4, MOST_PAIRS, 260).round()).astype(int).tolist()  # steps of 4%
_SAMPLE_SIZES, _SAMPLES = (4, 8, 16, 32, 64, 256), 60


@dataclass(frozen=True, eq=False)
class SimulatedStudy:
    """All the workloads of a plan, with an arm that saves the design's target and is as good as the baseline."""

    design: Design
    workloads: Sequence[SimulatedDesign]

    @property
    def planned_units(self) -> list[int]:
        return [each.units for each in self.workloads]

    @property
    def pairs_in_a_unit(self) -> float:
        return sum(each.units * each.repeats for each in self.workloads) / sum(self.planned_units)

    def forecast(self, differing: float, planned_units: Sequence[int]) -> PowerForecast:
        """Simulate runs in which this share of the units differ in success, half of them each way."""
        design, treatments, random = self.design, self.workloads[0].treatments, np.random.default_rng(0)
        looks = common_looks(planned_units) if design.stops_on_decisions else [list(planned_units)]
        sizes, margin = np.sum(looks, axis=1), design.success_margin_pct or 0
        steps = np.diff(sizes, prepend=0)
        counts = random.multinomial(steps, [differing / 2, differing / 2, 1 - differing], (_RUNS, len(steps))).cumsum(1)
        levels = np.array(look_levels(tuple(sizes.tolist()), ALPHA / treatments, margin))
        as_good = rules_out_loss(Differences(sizes, counts[..., 0], counts[..., 1]), margin, levels)
        # The estimate is taken as normal, and the interval's reach from samples of the costs.
        baseline, arm = self._costs
        errors = (random.standard_normal((_RUNS, len(steps))) * np.sqrt(steps)).cumsum(1) / sizes
        estimates = math.log1p(-design.target_saving_pct / 100) + errors * np.std(arm - baseline)
        alpha = alpha_with_looks(design, np.array([len(looks) - 1]), np.array([treatments]))[0]
        switches = as_good & (estimates + self._reach(sizes, alpha) < 0)
        used = np.where(switches.any(axis=1), sizes[switches.argmax(axis=1)], sizes[-1])
        return PowerForecast(float(switches.any(axis=1).mean()), float(used.mean()))

    def units_needed(self, differing: float) -> int | None:
        """Return about the fewest units that switch with the wanted power, if a plan may have so many."""

        def enough(units: int) -> bool:
            return self.forecast(differing, [units]).power >= WANTED_POWER

        # Long plans are slow to simulate, so look among the short ones first.
        end = next((at for at in range(90, len(_SIZES) + 34, 34) if enough(_SIZES[min(at, len(_SIZES) - 1)])), None)
        return None if end is None else _SIZES[bisect_left(_SIZES, True, hi=min(end, len(_SIZES) - 1), key=enough)]

    @cached_property
    def _costs(self) -> Floats:
        """The baseline's and the arm's costs of units drawn from the workloads in proportion, each with a mean of 1."""
        random, units, parts = np.random.default_rng(0), np.array(self.planned_units), []
        draws = random.multinomial(_SAMPLES * _SAMPLE_SIZES[-1], units / units.sum())
        for each, count in zip(self.workloads, draws, strict=True):
            drawn = random.integers(len(each.noise.arm), size=count)
            baseline, arm = each.noise.baseline[drawn], each.noise.arm[drawn]
            middle, half = (baseline + arm) / 2, (arm - baseline) / 2 * each.noise.variance_factor(each.repeats) ** 0.5
            parts.append(np.maximum([middle - half, middle + half], 0))
        return random.permutation(np.hstack(parts), axis=1)

    def _reach(self, sizes: Floats, alpha: float) -> Floats:
        """Return how far above its estimate the interval usually ends at each size, on the log scale."""
        baseline, arm = self._costs.reshape(2, _SAMPLES, -1)
        arm, scaled = arm * (1 - self.design.target_saving_pct / 100), []
        for size in _SAMPLE_SIZES:
            found = change(Units.of_rows(baseline[:, :size], arm[:, :size]), formula(self.design), alpha)
            scaled.append(np.nanmedian(np.log((100 + found.high) / (100 + found.value))) * math.sqrt(size))
        reach: Floats = np.interp(np.log(sizes), np.log(_SAMPLE_SIZES), scaled) / np.sqrt(sizes)
        return reach


def pairs_to_plan(design: Design, treatments: int) -> int:
    """Return the pairs in all for a first plan: enough for both halves of a decision, if failures are rare."""
    workload = SimulatedDesign(design, assumed_noise(design, None), 1, treatments=treatments)
    return SimulatedStudy(design, [workload]).units_needed(_RARELY_DIFFERING) or MOST_PAIRS
