"""Trials from any source, as columns."""

from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from paircost.plan.schema import Plan
from paircost.record.recording import Recording


@dataclass(frozen=True)
class TrialFrame:
    """A row for each trial, in the order recorded.

    Always present:
      workload, task, arm, role   object arrays of str; `task` is the workload's name where there is one task
      pair                        int64; valid rows of one workload with the same number form a pair
      valid                       bool
      cost_usd, success           float64, NaN where unknown or unscored; success is 1 or 0
    Present where the source has them, as float64 with NaN for unknown: `turns`, `duration_s`, `position`, the
    token classes, `total_tokens`, `distance`, `gate_NAME`. Any other column is kept as it came.
    """

    columns: dict[str, NDArray[Any]]
    name: str
    rehearsal: bool = False
    findings: list[tuple[str, str]] = field(default_factory=list)  # kind and message, from reading the source
    plan: Plan | None = None  # the registered plan, for a results folder
    recording: Recording | None = None

    def __len__(self) -> int:
        return len(self.columns["arm"])
