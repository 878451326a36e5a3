"""The rows of an analysis. They are plain dictionaries, as JSON and data frames take them. Unknown is None."""

from typing import Any, Literal, NotRequired, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from paircost.analysis.intervals import Verdict


class Comparison(TypedDict):
    """One arm against the baseline, on one workload or pooled over all of them."""

    workload: str
    arm: str
    baseline: str
    n: int
    unit: Literal["pair", "task", "mixed"]
    pairs: int
    unknown: int  # pairs or tasks left out of n because an arm's value is unknown
    baseline_mean_usd: NotRequired[float | None]
    arm_mean_usd: NotRequired[float | None]
    baseline_mean: NotRequired[float | None]  # in place of the two above, for tokens, turns or seconds
    arm_mean: NotRequired[float | None]
    change_pct: float | None
    interval_pct: list[float] | None
    interval_level_pct: float  # above 95 where it allows for several looks or arms
    verdict: Verdict | None
    # Where the verdict is withheld: the change if trials that faults cut short had run on.
    withheld_change_pct: float | None
    equivalent: bool | None
    median_change_pct: float | None
    wins: int
    baseline_successes: int
    baseline_scored: int
    arm_successes: int
    arm_scored: int
    success_change_points: float | None
    success_interval_points: list[float] | None
    success_differs_pct: float | None  # of the units
    non_inferior: bool | None
    worse: bool  # its success counts against the arm, by the plan's rule
    other_interval_pct: list[float] | None
    other_verdict: Verdict | None
    leave_one_out_pct: list[float] | None
    verdict_rests_on: str | None
    verdict_without: Verdict | None  # with that pair or task left out
    arm_first_change_pct: float | None
    baseline_first_change_pct: float | None
    rehearsal: NotRequired[bool]


Outcome = Literal["switch", "keep", "undecided"]


class Decision(TypedDict):
    """What to do about one arm, judged over all workloads."""

    arm: str
    decision: Outcome
    reason: str
    more_pairs: int | None  # about how many a new study would need, if undecided
    more_usd: float | None
    pairs: int
    change_pct: float | None
    verdict: Verdict | None
    equivalent: bool | None
    success_change_points: float | None
    non_inferior: bool | None
    rehearsal: NotRequired[bool]


class ArmTotal(TypedDict):
    """What one arm cost and achieved on one workload."""

    workload: str
    arm: str
    trials: int
    scored: int
    successes: int
    unknown_costs: int
    cost_usd: float | None  # of the trials whose cost is known
    usd_per_success: float | None
    usd_per_success_interval: list[float] | None
    successes_per_usd: float | None
    rehearsal: NotRequired[bool]


class WorkloadProgress(TypedDict):
    """How many of a workload's pairs were planned, recorded and used."""

    workload: str
    planned_pairs: int
    recorded_pairs: int
    used_pairs: int
    stopped_early: bool  # at a planned look


def rows_of(**columns: ArrayLike | list[Any]) -> list[Any]:
    """Columns as rows of plain values. A value or interval that is not finite becomes None."""

    def plain(column: ArrayLike | list[Any]) -> list[Any]:
        array = np.asarray(column, dtype=object if isinstance(column, list) else None)
        values: list[Any] = array.tolist()
        if array.dtype.kind == "f":
            unknown = ~np.isfinite(array)
            for place in np.nonzero(unknown.any(axis=1) if array.ndim > 1 else unknown)[0]:
                values[place] = None
        return values

    return [dict(zip(columns, row, strict=True)) for row in zip(*map(plain, columns.values()), strict=True)]
