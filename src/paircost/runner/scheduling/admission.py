"""The one rule by which `run` and `grind` decide whether the cap has room for more work."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from decimal import Decimal

from paircost.meter.budget import Budget

_log = logging.getLogger(__name__)
_WORTH_MENTIONING_USD = Decimal("0.005")


@dataclass
class WorkCost:
    """The expected cost of one kind of work: a pair of some workload, or a try of some arm."""

    name: str
    prior_usd: Decimal | None = None
    most_usd: Decimal | None = None  # from `trial_cap_usd`
    revised_usd: Decimal | None = None  # where the work has changed, as when arms leave a race
    running: int = 0
    finished: int = 0
    _total_usd: Decimal = Decimal(0)
    _held_back_by: str | None = None

    @property
    def is_known(self) -> bool:
        return bool(self.finished) or self.prior_usd is not None

    @property
    def expected_usd(self) -> Decimal:
        """The mean so far, or else the prior, or else zero."""
        if self.revised_usd is not None:
            return self.revised_usd
        return self._total_usd / self.finished if self.finished else self.prior_usd or Decimal(0)

    def add(self, usd: Decimal) -> None:
        self.finished += 1
        self._total_usd += usd

    def may_start_unless(self, obstacle: str | None) -> bool:
        """Return whether there is no obstacle. A new one is logged, once, since schedulers ask every second."""
        if obstacle and obstacle != self._held_back_by:
            _log.info("Holding back %s: %s", self.name, obstacle)
        self._held_back_by = obstacle
        return obstacle is None


@dataclass(frozen=True)
class Admission:
    """Admits work whose expected cost fits under the cap, beside that of the work under way."""

    budget: Budget
    kinds: Collection[WorkCost]

    @property
    def spendable(self) -> Decimal:
        """What is left of the cap, less the reserve that a trial's last call needs."""
        return max(self.budget.left - self.budget.headroom, Decimal(0))

    @property
    def unpromised(self) -> Decimal:
        """What is spendable once the work under way has cost what it is expected to."""
        return self.spendable - sum(kind.expected_usd * kind.running for kind in self.kinds)

    def obstacle(self, kind: WorkCost) -> str | None:
        """Return why one more piece of this work cannot start now, if it cannot."""
        if kind.running and not kind.is_known:
            fits = kind.most_usd is not None and kind.most_usd * (kind.running + 1) <= self.unpromised
            return None if fits else "its cost is unknown until the first has finished"
        is_free = kind.is_known and not kind.expected_usd
        return None if is_free or kind.expected_usd <= self.unpromised else "the cap has no room for it"

    def explain_stop(self, kind: WorkCost) -> str:
        needs = f"{kind.name} costs about ${kind.expected_usd:.3f}"
        if self.budget.headroom >= _WORTH_MENTIONING_USD:
            needs += f", its calls need up to ${self.budget.headroom:.2f} more in reserve"
        return f"Stopped at the cap: {needs}, and ${max(self.budget.left, Decimal(0)):.3f} is left."
