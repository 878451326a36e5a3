"""The costs and scores of valid pairs, as a stopping rule sees them."""

from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple

from paircost.analysis.replay import Replay, replay
from paircost.analysis.trials import Trials
from paircost.sources.frame import TrialFrame, columns_of
from paircost.sources.registration import Registration

PairKey = tuple[str, int]  # a workload and a pair's number
_COLUMNS = ("workload", "pair", "task", "arm", "cost_usd", "success", "role", "valid")


class PairOutcome(NamedTuple):
    """One valid pair: its task, and each arm's cost and success."""

    task: str
    arms: Mapping[str, tuple[Decimal | None, bool | None]]


def replay_pairs(registration: Registration, pairs: Mapping[PairKey, PairOutcome]) -> Replay:
    """Apply the registered rule to measured pairs, just as their report will."""
    rows = (
        dict(zip(_COLUMNS, (*key, pair.task, arm, *outcome, "measured", True), strict=True))
        for key, pair in sorted(pairs.items())
        for arm, outcome in pair.arms.items()
    )
    pools = {name for name, size in registration.sizes.items() if size.tasks > 1}
    trials = Trials.of(TrialFrame(columns_of(rows, _COLUMNS), ""), pools)
    return replay(trials, registration.baseline, registration.design, registration.sizes)
