"""Would the answer change under another reasonable analysis?"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from paircost.analysis.groups import Floats, divide
from paircost.analysis.intervals import Estimate, Units, change, influence
from paircost.plan.design import IntervalKind

OTHER_INTERVAL: dict[IntervalKind, IntervalKind] = {"ratio": "paired-t", "paired-t": "ratio"}


def median_change_pct(units: Units) -> Floats:
    """The median of each unit's own percentage. A rise from nothing ranks above all others."""
    own = 100 * divide(units.arm - units.baseline, units.baseline)
    return units.groups.median(np.where(units.baseline > 0, own, np.where(units.arm > 0, np.inf, 0.0)))


def leave_one_out(units: Units, whole: Estimate, kind: IntervalKind, alpha: Floats) -> tuple[Floats, NDArray[Any]]:
    """The range of the change with any one unit left out, and a trial of a unit that the verdict rests on, or -1.

    The verdict is tried without the unit that pulls the estimate up most, and without the one that pulls it down most.
    """
    pull, verdict = influence(units), whole.verdict
    rests_on = np.full(units.groups.count, -1)
    ends = []
    for direction in (1, -1):
        extreme = units.groups.argmax(direction * pull)
        keep = np.ones(len(pull), dtype=bool)
        keep[extreme[extreme >= 0]] = False
        without = change(units.where(keep), kind, alpha)
        turned = ~np.isnan(without.low) & (without.verdict != verdict)
        rests_on[turned] = units.trial[extreme[turned]]
        ends.append(without.value)
    return np.column_stack(ends), rests_on
