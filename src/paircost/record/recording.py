"""A whole record, read for analysis."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Protocol

from paircost.errors import BadInputError
from paircost.pricing.tokens import Tokens
from paircost.record.folder import ResultsFolder
from paircost.record.rows import Attempt, Call, CallState, Draft, InvalidReason, LatePrice, Requeue, Score, Start, Trial
from paircost.record.store import R, Store


@dataclass(frozen=True)
class Spend:
    certain: Decimal = Decimal(0)
    recorded: Decimal = Decimal(0)  # and the reserve of each call that was in flight when a runner was stopped
    held: Decimal = Decimal(0)  # and the worst case of every other call of unknown cost: what the cap counts

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(self.certain + other.certain, self.recorded + other.recorded, self.held + other.held)


def trial_spend(calls: Iterable[Call], *, interrupted: bool = False) -> Spend:
    """What one trial's calls cost. A ledger lists the metered calls again, so the two are never added."""
    metered, ledger = Spend(), Decimal(0)
    for call in calls:
        if call.source == "ledger":
            ledger += call.cost_usd
        else:
            recorded = call.held_usd if interrupted or call.state is CallState.PENDING else call.cost_usd
            metered += Spend(call.cost_usd, recorded, call.held_usd)
    return Spend(max(metered.certain, ledger), max(metered.recorded, ledger), max(metered.held, ledger))


@dataclass(frozen=True)
class RecordedTrial:
    attempt: Attempt
    trial: Trial
    score: Score | None
    calls: list[Call]
    first_score: Score | None = None
    draft: Draft | None = None

    @property
    def counts(self) -> bool:
        return self.attempt.role == "measured" and self.attempt.invalid_reason is None

    @property
    def spend(self) -> Spend:
        return trial_spend(self.calls, interrupted=self.attempt.invalid_reason is InvalidReason.INTERRUPTED)

    @property
    def metered_calls(self) -> list[Call]:
        return [call for call in self.calls if call.source == "meter"]

    @property
    def costed_calls(self) -> list[Call]:
        """The calls that the trial's cost rests on."""
        source = "ledger" if self.trial.cost_basis == "ledger" else "meter"
        return [call for call in self.calls if call.source == source]

    @property
    def tokens(self) -> Tokens:
        return sum((call.tokens for call in self.costed_calls), Tokens())


@dataclass(frozen=True)
class Recording:
    starts: list[Start]  # never empty; the last holds the lock in force
    attempts: list[Attempt]
    trials: list[RecordedTrial]
    late_prices: list[LatePrice]
    folder: ResultsFolder | None = None
    requeues: Sequence[Requeue] = ()

    @property
    def rehearsal(self) -> bool:
        return self.starts[0].rehearsal

    @cached_property
    def counted_by_arm(self) -> dict[str, list[RecordedTrial]]:
        by_arm = defaultdict(list)
        for recorded in self.trials:
            if recorded.counts:
                by_arm[recorded.trial.arm].append(recorded)
        return dict(sorted(by_arm.items()))

    @property
    def spend(self) -> Spend:
        return sum((trial.spend for trial in self.trials), Spend())


class Tables(Protocol):
    def rows(self, kind: type[R]) -> Iterable[R]: ...


def read_recording(folder: ResultsFolder) -> Recording:
    with Store(folder.record) as store, store.snapshot():
        recording = recording_of(store, folder)
    if not recording.starts:
        raise BadInputError(f"No run has started in {folder.path}.")
    return recording


def recording_of(tables: Tables, folder: ResultsFolder | None = None) -> Recording:
    attempts = {attempt.id: attempt for attempt in tables.rows(Attempt)}
    scores = list(tables.rows(Score))
    latest, first = ({score.trial_id: score for score in order} for order in (scores, reversed(scores)))
    drafts = {draft.trial_id: draft for draft in tables.rows(Draft)}
    calls = defaultdict(list)
    for call in tables.rows(Call):
        calls[call.trial_id].append(call)
    trials = [
        RecordedTrial(
            attempts[trial.attempt_id],
            trial,
            latest.get(trial.id),
            calls[trial.id],
            first.get(trial.id),
            drafts.get(trial.id),
        )
        for trial in tables.rows(Trial)
    ]
    starts, late_prices, requeues = list(tables.rows(Start)), list(tables.rows(LatePrice)), list(tables.rows(Requeue))
    return Recording(starts, list(attempts.values()), trials, late_prices, folder, requeues)
