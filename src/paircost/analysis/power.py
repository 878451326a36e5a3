"""What a plan can detect. Simulated runs go through the very analysis that the report uses."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from paircost.analysis.groups import Floats, Groups, Ints
from paircost.analysis.intervals import Units, change, formula, units_to_show_margin
from paircost.analysis.more_pairs import WANTED_POWER
from paircost.analysis.noise import Noise
from paircost.analysis.sequential import interval_alpha, stopping_units
from paircost.plan.design import Design
from paircost.plan.fields import MOST_PAIRS

_SIMULATED_RUNS = 2_000
_MOST_SIMULATED_UNITS = 400
_MOST_BISECTED_UNITS = 64


@dataclass(frozen=True)
class PowerForecast:
    """What to expect of a design at one true saving."""

    power: float  # the chance of the answer that is wanted
    expected_units: float


@dataclass(frozen=True, eq=False)
class SimulatedDesign:
    """One workload of a plan. Its units are pairs, or a pool's tasks with `repeats` pairs each."""

    design: Design
    noise: Noise
    units: int
    repeats: int = 1
    treatments: int = 1

    @cached_property
    def alpha(self) -> float:
        return float(interval_alpha(self.design, np.array([self.units]), np.array([self.treatments]))[0])

    def forecast(self, saving_pct: float) -> PowerForecast:
        """Simulate runs in which every arm truly saves this much, and no trial fails."""
        size = min(self.units, _MOST_SIMULATED_UNITS)
        # Power depends on the effect over its standard error, so a larger effect stands in for more data.
        gain = math.sqrt(self.units / size / self.noise.variance_factor(self.repeats))
        baseline, arm = self._draws
        costs = Units.of_rows(baseline, arm * (1 - saving_pct / 100) ** gain)
        runs = Groups.of_rows(len(baseline) // self.treatments, self.treatments)
        used = np.full(runs.count, size)
        if self.design.stopping == "sequential" and not self.design.stops_on_decisions:
            used = self._units_used(costs, runs, size)
            costs = costs.where(costs.trial % size < used[runs.index][costs.groups.index])
        verdicts = change(costs, formula(self.design), self.alpha).verdict
        return PowerForecast(float(np.mean(verdicts == "less")), float(used.mean()) * self.units / size)

    def detectable_saving_pct(self) -> int | None:
        """The smallest whole percentage that is found with the wanted power."""
        saving = bisect_left(range(100), True, lo=1, key=lambda pct: self.forecast(pct).power >= WANTED_POWER)
        return saving if saving < 100 else None

    def sized_for(self, saving_pct: float) -> "SimulatedDesign | None":
        """The same experiment with about the fewest units that find this saving, if a plan may have so many."""

        def power(units: int) -> float:
            return replace(self, units=units).forecast(saving_pct).power

        if power(_MOST_BISECTED_UNITS) >= WANTED_POWER:
            units = bisect_left(range(_MOST_BISECTED_UNITS), True, lo=2, key=lambda n: power(n) >= WANTED_POWER)
            return replace(self, units=units)
        # Long runs are slow to simulate, but nearly normal: start from the textbook size, and correct it twice.
        critical = -ndtri(self.alpha / 2)
        wanted = critical + ndtri(WANTED_POWER)
        variance = self.noise.variance * self.noise.variance_factor(self.repeats)
        units = max(math.ceil(variance * (wanted / math.log1p(-saving_pct / 100)) ** 2), _MOST_BISECTED_UNITS)
        for _ in range(2):
            reached = critical + ndtri(np.clip(power(min(units, 2 * MOST_PAIRS)), 0.1, 0.99))
            units = max(math.ceil(units * (wanted / reached) ** 2), _MOST_BISECTED_UNITS + 1)
        return replace(self, units=units) if units * self.repeats <= MOST_PAIRS else None

    @cached_property
    def _draws(self) -> tuple[Floats, Floats]:
        comparisons = max(_SIMULATED_RUNS // self.treatments, 1) * self.treatments
        # Unit by unit, so that a longer run begins with a shorter one's draws and power rises smoothly.
        shape = (min(self.units, _MOST_SIMULATED_UNITS), comparisons)
        drawn = np.random.default_rng(0).integers(len(self.noise.baseline), size=shape).T
        return self.noise.baseline[drawn], self.noise.arm[drawn]

    def _units_used(self, costs: Units, runs: Groups, size: int) -> Ints:
        last, alpha = np.full(runs.count, size - 1), np.full(runs.count, self.alpha)
        margin = self.design.success_margin_pct
        earliest = units_to_show_margin(margin, self.alpha) * size / self.units if margin else 0
        stops = stopping_units(self.design, costs, None, costs.trial % size, runs, last, alpha, earliest)
        return np.where(stops, stops, size)
