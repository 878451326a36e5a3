"""The rule of a race: which arms run next, which stop, and each one's share of the chance of a false switch."""

from __future__ import annotations

import math
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # it brings in numpy, which a pre-registration does not need
    from paircost.analysis.standing import Standing

PILOT_UNITS = 6  # every arm runs at least so many, which rank the arms by cost
RUNNING_SHARE = 0.5  # of the baseline's cost: the most that the candidates which run at once may cost together
HOPELESS_CHANCE = 0.02
PILOT_ERROR = 1.2  # an arm known only from the pilot must look so much dearer than a winner to be dropped
_NORMAL = NormalDist()


class Dropped(NamedTuple):
    """Why an arm stopped with no decision."""

    dearer_than: str | None  # the arm that had won; None if this one was hopeless


class Outlook(NamedTuple):
    """How far an arm has come, and the one-sided levels that it must reach by the end."""

    share_done: float
    saving_level: float
    margin_level: float


@dataclass
class Race:
    """The candidates of a race, by name. Each runs beside the baseline in its turn, until it stops for good."""

    running: list[str]
    waiting: list[str] = field(default_factory=list)
    shares: dict[str, float] = field(default_factory=dict)  # known once the pilot has ranked the arms
    dropped: dict[str, Dropped] = field(default_factory=dict)
    _winners: list[str] = field(default_factory=list)

    def end_pilot(self, standings: Mapping[str, Standing]) -> None:
        """Rank the arms by cost. The cheaper get more of the chance of error, since they are the ones worth having."""
        ranked = sorted(self.running, key=lambda arm: (_ratio(standings[arm]), arm))
        self.shares = dict(zip(ranked, shares_by_rank(len(ranked)), strict=True))
        self.running, self.waiting = [], ranked

    def advance(self, standings: Mapping[str, Standing], outlooks: Mapping[str, Outlook]) -> None:
        """Stop the arms that are settled, hopeless or dearer than a winner, and start the cheapest that wait."""
        for arm in [*self.running, *self.waiting]:
            if standings[arm].settled:
                self._stop(arm)
                self._winners += [arm] * (standings[arm].decision == "switch")
            elif arm in self.running and _is_hopeless(standings[arm], outlooks[arm]):
                self._stop(arm, Dropped(None))
        if best := min(self._winners, key=lambda arm: _ratio(standings[arm]), default=None):
            for arm in [*self.running, *self.waiting]:
                if _ratio(standings[arm]) >= _ratio(standings[best]) * (PILOT_ERROR if arm in self.waiting else 1):
                    self._stop(arm, Dropped(best))
        self._start(list(self.waiting), standings)

    def make_way(self, present: Container[str], standings: Mapping[str, Standing]) -> None:
        """Have the arms that lack trials in this round wait, and start the cheapest that have some.

        An amendment or a new score changes whose turn it was, and the pairs that were paid for must still count.
        """
        if absent := [arm for arm in self.running if arm not in present]:
            self.running = [arm for arm in self.running if arm in present]
            self.waiting = sorted([*absent, *self.waiting], key=lambda arm: -self.shares[arm])
            self._start([arm for arm in self.waiting if arm in present], standings)

    def _start(self, cheapest_first: list[str], standings: Mapping[str, Standing]) -> None:
        for arm in cheapest_first:
            if self.running and sum(_ratio(standings[each]) for each in [*self.running, arm]) > RUNNING_SHARE:
                return
            self.waiting.remove(arm)
            self.running.append(arm)

    def _stop(self, arm: str, why: Dropped | None = None) -> None:
        (self.running if arm in self.running else self.waiting).remove(arm)
        if why:
            self.dropped[arm] = why


def shares_by_rank(arms: int) -> list[float]:
    """Return each arm's share of the chance of a false switch, the cheapest first."""
    weights = [rank**-2 for rank in range(1, arms + 1)]
    total = sum(weights)
    return [weight / total for weight in weights]


def _ratio(standing: Standing) -> float:
    """Return the arm's cost over the baseline's. One that is not known counts as equal."""
    return 1.0 if math.isnan(standing.change_pct) else 1 + standing.change_pct / 100


def _is_hopeless(standing: Standing, outlook: Outlook) -> bool:
    """Return whether either half of a switch is unlikely to be shown by the end, by its predictive probability."""
    done = outlook.share_done
    halves = (standing.saving_score, outlook.saving_level), (standing.margin_score, outlook.margin_level)
    return done < 1 and any(
        _NORMAL.cdf((score + _NORMAL.inv_cdf(level) * math.sqrt(done)) / math.sqrt(1 - done)) < HOPELESS_CHANCE
        for score, level in halves
    )
