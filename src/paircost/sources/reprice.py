"""A record's calls at other prices than those they were recorded at."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal

from paircost.errors import BadInputError, some
from paircost.pricing.book import PriceBook
from paircost.pricing.card import NoPriceError, PriceCard
from paircost.record.recording import RecordedTrial, Recording
from paircost.record.rows import COST_UNKNOWN, Call
from paircost.sources.frame import Finding, TrialFrame
from paircost.sources.price_file import PriceFile, card_in
from paircost.tabular.printable import printable

_CLIENT_NOTE = "A cost that was the client's own total is now the meter's."


def at_one_price_list(recording: Recording, file: PriceFile | None) -> tuple[Recording, PriceBook, list[Finding]]:
    """The recording at the file's prices where it has any, and else at those of the last lock."""
    locks = [_cards(start.lock) for start in recording.starts]
    lists = [{late.model: late.card for late in recording.late_prices}, *locks]
    locked = PriceBook({})
    for cards in lists:
        locked = PriceBook(cards, locked.card)
    book = PriceBook({}, lambda model: (file and file.card(model)) or locked.card(model))
    models = _models(recording)
    stated = [model for model in models if file and file.card(model)]
    if file:
        file.models_seen.update(models)
    amended = [model for model in models if model not in stated and _changed(model, lists)]
    if not stated and not amended:
        return recording, book, []
    causes = [f"{some(map(printable, stated))} at the prices in {file.path}"] if file and stated else []
    if amended:
        causes.append(f"{some(map(printable, amended))} at the last lock's prices, which an amendment changed")
    message = f"Re-priced from each call's recorded usage: {'; '.join(causes)}. These are not the dollars as recorded."
    if any(trial.trial.cost_basis == "client" for trial in recording.trials):
        message += f" {_CLIENT_NOTE}"
    trials = [
        _with_calls(trial, [_at(call, book) if _affected(call, stated, amended) else call for call in trial.calls])
        for trial in recording.trials
    ]
    return replace(recording, trials=trials), book, [("repriced", message)]


def refuse_two_price_lists(frames: Iterable[TrialFrame]) -> None:
    """Between runs, a change of list price would pass for a change in the arm."""
    cards = defaultdict(list)
    for frame in frames:
        if frame.recording and frame.prices:
            for model in _models(frame.recording):
                with suppress(NoPriceError):
                    cards[model].append(frame.prices.card(model))
    if differing := [printable(model) for model, found in cards.items() if _differ(found)]:
        raise BadInputError(f"These runs have different prices for {some(differing)}. Give one list with --prices.")


def _models(recording: Recording) -> list[str]:
    return sorted({usage.model for trial in recording.trials for call in trial.calls for usage in call.usage})


def _cards(lock: dict[str, dict[str, object]]) -> dict[str, PriceCard]:
    return {model: PriceCard.model_validate(card) for model, card in lock["prices"].items()}


def _changed(model: str, lists: list[dict[str, PriceCard]]) -> bool:
    return _differ([card for cards in lists if (card := card_in(cards, model))])


def _differ(cards: list[PriceCard]) -> bool:
    limits = {"max_output_tokens", "context_window"}  # which are no prices
    return any(card.model_dump(exclude=limits) != cards[-1].model_dump(exclude=limits) for card in cards)


def _with_calls(recorded: RecordedTrial, calls: list[Call]) -> RecordedTrial:
    trial = recorded.trial

    def total(source: str, known: Decimal | None) -> Decimal | None:
        return None if known is None else sum((call.cost_usd for call in calls if call.source == source), Decimal(0))

    totals = {"meter": total("meter", trial.meter_cost_usd), "ledger": total("ledger", trial.ledger_cost_usd)}
    basis = "ledger" if trial.cost_basis == "ledger" else "meter"
    costs = {
        "cost_basis": basis,
        "cost_usd": None if trial.cost_usd is None else totals[basis],
        "meter_cost_usd": totals["meter"],
        "ledger_cost_usd": totals["ledger"],
        "client_cost_usd": None,  # the client's total is at its own prices, and checks nothing now
    }
    return replace(recorded, trial=trial.model_copy(update=costs), calls=calls)


def _affected(call: Call, stated: list[str], amended: list[str]) -> bool:
    """A charge that the provider itself stated never rested on the lock."""
    by_lock = call.provider_cost_usd is None
    return any(usage.model in stated or (by_lock and usage.model in amended) for usage in call.usage)


def _at(call: Call, book: PriceBook) -> Call:
    if call.state not in COST_UNKNOWN:
        cost = book.cost(call.usage)
    else:
        cost = Decimal(0)
        with suppress(NoPriceError):  # it is only a lower bound
            cost = book.cost(call.usage)
    held = cost if call.held_usd == call.cost_usd else max(cost, call.held_usd)
    return call.model_copy(update={"cost_usd": cost, "held_usd": held, "provider_cost_usd": None})
