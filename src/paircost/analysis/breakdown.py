"""Where the difference between two arms' costs lies: in which token class, which model, and how many turns."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean
from typing import TypedDict

from paircost.pricing.book import PriceBook
from paircost.pricing.card import NoPriceError
from paircost.pricing.tokens import TOKEN_CLASSES
from paircost.record.recording import RecordedTrial
from paircost.record.rows import CallState

UNEXPLAINED = "other"  # where the client's or the provider's own figure differs from the tokens at list prices
_NEGLIGIBLE_USD = 1e-9


@dataclass(frozen=True)
class Bill:
    usd: float
    by_class: dict[str, float]
    by_model: dict[str, float]
    turns: int
    first_call_cache_read: int


class Means(TypedDict):
    baseline: float
    arm: float
    difference: float


class Breakdown(TypedDict):
    """Means for one trial. The parts in each of the three `usd_by` tables add up to the whole difference."""

    pairs: int
    usd: Means
    usd_by_class: dict[str, Means]
    usd_by_model: dict[str, Means]
    usd_by_turns: dict[str, float]
    turns: Means
    first_call_cache_read: Means


def bill_of(recorded: RecordedTrial, prices: PriceBook) -> Bill:
    usd = float(recorded.trial.cost_usd or 0)
    by_class: defaultdict[str, float] = defaultdict(float)
    by_model: defaultdict[str, float] = defaultdict(float)
    for usage in (usage for call in recorded.costed_calls for usage in call.usage):
        with suppress(NoPriceError):  # a provider that states its own charge needs no rate
            for name, cost in prices.itemise(usage).items():
                by_class[name] += float(cost)
                by_model[usage.model] += float(cost)
    if abs(unexplained := usd - sum(by_class.values())) > _NEGLIGIBLE_USD:
        by_class[UNEXPLAINED] = by_model[UNEXPLAINED] = unexplained
    answered = [call for call in recorded.metered_calls if call.state is CallState.COMPLETE]
    return Bill(usd, dict(by_class), dict(by_model), len(answered), answered[0].tokens.cache_read if answered else 0)


def break_down(pairs: Sequence[tuple[Bill, Bill]]) -> Breakdown:
    """Each pair is the baseline's bill, then the arm's."""

    def means(value: Callable[[Bill], float]) -> Means:
        baseline, arm = (fmean(value(pair[side]) for pair in pairs) for side in (0, 1))
        return {"baseline": baseline, "arm": arm, "difference": arm - baseline}

    def parts(of: Callable[[Bill], dict[str, float]], first: Iterable[str] = ()) -> dict[str, Means]:
        present = dict.fromkeys(name for pair in pairs for bill in pair for name in of(bill))
        names = dict.fromkeys([*(name for name in first if name in present), *present])
        return {name: means(lambda bill, name=name: of(bill).get(name, 0)) for name in names}  # type: ignore[misc]

    usd, turns = means(lambda bill: bill.usd), means(lambda bill: bill.turns)
    # The extra turns are valued at the baseline's cost for a turn, and the rest is the cost of each turn.
    from_number = turns["difference"] * usd["baseline"] / turns["baseline"] if turns["baseline"] else 0
    return {
        "pairs": len(pairs),
        "usd": usd,
        "usd_by_class": parts(lambda bill: bill.by_class, TOKEN_CLASSES),
        "usd_by_model": parts(lambda bill: bill.by_model),
        "usd_by_turns": {"number_of_turns": from_number, "cost_of_a_turn": usd["difference"] - from_number},
        "turns": turns,
        "first_call_cache_read": means(lambda bill: bill.first_call_cache_read),
    }
