"""What a report says of a run beyond its frame, counted as the trials go by. No trial or call is kept."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from sys import intern
from typing import NamedTuple

from paircost.pricing.book import PriceBook
from paircost.pricing.card import NoPriceError
from paircost.record.folder import ResultsFolder
from paircost.record.recording import RecordedTrial, Spend, requests_ok
from paircost.record.rows import Attempt, Call, CallState, InvalidReason, Start, Trial

UNEXPLAINED = "other"  # where the client's or the provider's own figure differs from the tokens at list prices
_NEGLIGIBLE_USD = 1e-9

_Names = tuple[tuple[str, ...], tuple[str, ...]]
_AGREE_WITHIN_USD = Decimal("0.000001")

Cause = tuple[InvalidReason, str | None]  # of an invalid attempt, with the arm that it arose in


class Bill(NamedTuple):
    """One trial's cost, by token class and by model."""

    usd: float
    by_class: dict[str, float]
    by_model: dict[str, float]
    turns: int
    first_call_cache_read: int


def bill_of(recorded: RecordedTrial, prices: PriceBook) -> Bill:
    usd = float(recorded.trial.cost_usd or 0)
    by_class: defaultdict[str, float] = defaultdict(float)
    by_model: defaultdict[str, float] = defaultdict(float)
    for usage in (usage for call in recorded.costed_calls for usage in call.counted_usage):
        try:
            items = prices.itemise(usage)
        except NoPriceError:  # a provider that states its own charge needs no rate
            continue
        for name, exact in items.items():
            cost = float(exact)
            by_class[name] += cost
            by_model[usage.model] += cost
    if abs(unexplained := usd - sum(by_class.values())) > _NEGLIGIBLE_USD:
        by_class[UNEXPLAINED] = by_model[UNEXPLAINED] = unexplained
    answered = [call for call in recorded.metered_calls if call.state is CallState.COMPLETE]
    first_read = sum(usage.tokens.cache_read for usage in answered[0].usage) if answered else 0
    return Bill(usd, by_class, by_model, len(answered), first_read)


class Bills:
    """A list of bills, packed so that a report needs under 1 KB for each trial."""

    def __init__(self) -> None:
        self._numbers, self._places = array("d"), array("Q")
        self._names: list[_Names] = []
        self._shared: dict[_Names, _Names] = {}

    def append(self, bill: Bill) -> None:
        names = tuple(bill.by_class), tuple(bill.by_model)
        self._names.append(self._shared.setdefault(names, names))
        self._places.append(len(self._numbers))
        self._numbers.extend(
            [bill.usd, bill.turns, bill.first_call_cache_read, *bill.by_class.values(), *bill.by_model.values()]
        )

    def __getitem__(self, row: int) -> Bill:
        (classes, models), place = self._names[row], self._places[row]
        usd, turns, first_read, *parts = self._numbers[place : place + 3 + len(classes) + len(models)]
        by_class, by_model = zip(classes, parts, strict=False), zip(models, parts[len(classes) :], strict=True)
        return Bill(usd, dict(by_class), dict(by_model), int(turns), int(first_read))


class CallTally:
    """Failed calls by status, with the first error."""

    def __init__(self) -> None:
        self.statuses: Counter[int | None] = Counter()  # the first to be seen comes first
        self.first_error: str | None = None

    def add(self, call: Call) -> None:
        if not self.statuses:
            self.first_error = call.error
        self.statuses[call.status] += 1


class CrossCheck:
    """The client's or the ledger's costs, summed beside the meter's."""

    def __init__(self) -> None:
        self.trials = self.trials_apart = 0
        self.usd = self.gap_usd = Decimal(0)

    def add(self, own: Decimal | None, metered: Decimal | None) -> None:
        if own is not None and metered is not None:
            self.trials += 1
            self.trials_apart += abs(own - metered) > _AGREE_WITHIN_USD
            self.usd += own
            self.gap_usd += own - metered


class PricedTrials:
    """Columns, with a row for each trial whose cost is known."""

    def __init__(self) -> None:
        self.attempts: list[str] = []
        self.trials: list[str] = []
        self.workloads: list[str] = []
        self.tasks: list[str] = []
        self.fingerprints: list[tuple[tuple[str, str], ...]] = []
        self.bills = Bills()
        self._shared: dict[tuple[tuple[str, str], ...], tuple[tuple[str, str], ...]] = {}

    def add(self, recorded: RecordedTrial, prices: PriceBook) -> None:
        self.attempts.append(recorded.attempt.id)
        self.trials.append(recorded.trial.id)
        self.workloads.append(intern(recorded.attempt.workload))
        self.tasks.append(intern(recorded.attempt.task))
        fingerprint = tuple(recorded.trial.fingerprint.items())
        self.fingerprints.append(self._shared.setdefault(fingerprint, fingerprint))
        self.bills.append(bill_of(recorded, prices))


class ArmTally:
    """Totals over one arm's valid measured trials."""

    def __init__(self) -> None:
        self.trials = self.transient_errors = 0
        self.replies = self.replies_at_output_limit = self.estimated_calls = 0
        self.client_side_only = self.cached_replies = 0
        self.metered_usd = self.estimated_usd = Decimal(0)
        self.ended_on_error: Counter[str] = Counter()  # by whose fault it was
        self.priced = PricedTrials()
        self.ledger, self.client, self.rejected = CrossCheck(), CrossCheck(), CallTally()
        self.settings: set[tuple[str | None, str | None, str]] = set()  # model, cache lifetime and cost basis
        self.models_used: set[tuple[str | None, str]] = set()  # the trial's own, and one that a call was billed for
        self.uses: Counter[str] = Counter()  # of each treatment
        self.used_in: Counter[str] = Counter()
        self.endings: Counter[str] = Counter()
        self.denied_tools: Counter[str] = Counter()
        self.failed_hooks: Counter[str] = Counter()
        self.project_loaded: set[str] = set()
        self.project_left_out: set[str] = set()
        self.changed_tests: list[tuple[str, int, str, list[str]]] = []  # workload, pair, trial and files
        self.broken_gates: Counter[tuple[str, str | None]] = Counter()  # by name and note

    def add_trial(self, trial: Trial) -> None:
        self.trials += 1
        self.client_side_only += trial.client_side_only
        self.ledger.add(trial.ledger_cost_usd, trial.meter_cost_usd)
        self.client.add(trial.client_cost_usd, trial.meter_cost_usd)
        self.settings.add((trial.model, trial.cache_ttl, trial.cost_basis))
        self.endings[trial.ending] += 1
        self.metered_usd += trial.meter_cost_usd or 0
        self.estimated_usd += trial.estimated_usd
        if trial.ended_on_error:
            self.ended_on_error[trial.ended_on_error] += 1
        for name, uses in trial.treatment_uses.items():
            self.uses[name] += uses
            self.used_in[name] += bool(uses)
        self.denied_tools.update(trial.denied_tools)
        self.failed_hooks.update(trial.failed_hooks)
        self.project_loaded.update(trial.project_loaded)
        self.project_left_out.update(trial.project_left_out)

    def add_call(self, call: Call) -> None:
        self.estimated_calls += bool(call.estimated_usage)
        if call.state is CallState.COMPLETE:
            self.replies += 1
            self.cached_replies += call.gateway == "cached"
            self.replies_at_output_limit += call.hit_output_limit
        elif call.is_upstream_error or call.status == 429 or call.state in (CallState.FAILED, CallState.INCOMPLETE):
            self.transient_errors += 1
        elif call.state is CallState.REJECTED and not call.is_bad_request:
            self.rejected.add(call)


class RunTally:
    """Totals over all of a run's attempts and trials."""

    def __init__(self, attempts: Iterable[Attempt], prices: PriceBook) -> None:
        self.prices = prices  # the cards behind the costs of the calls
        self.spend = Spend()
        self.first_start_id: str | None = None  # of the first pair
        self.days: set[date] = set()  # on which an attempt began, in UTC
        self.unread_ledgers = self.rescored = self.changed_by_rescoring = 0
        self.arms: defaultdict[str, ArmTally] = defaultdict(ArmTally)
        self.models: set[str] = set()
        self.subscribed_arms: set[str] = set()
        self.refused_hosts: set[str] = set()
        self.probes: Counter[str] = Counter()
        self.invalid_attempts: Counter[Cause] = Counter()
        self.invalid_usd: defaultdict[Cause, Decimal] = defaultdict(Decimal)
        self.bad_requests: defaultdict[str, CallTally] = defaultdict(CallTally)  # by arm, outside smoke runs
        self.smoke: list[tuple[str, int, int]] = []  # arm, requests that were ok, and requests
        self.successes: Counter[str] = Counter()  # in each workload that has a score
        self.judged_under: set[tuple[str, str]] = set()  # a workload, and a start whose gates gave one of its scores
        for attempt in attempts:
            self._add_attempt(attempt)

    def add(self, recorded: RecordedTrial) -> None:
        attempt, trial, spend = recorded.attempt, recorded.trial, recorded.spend
        models = {usage.model for call in recorded.calls for usage in call.usage}
        self.spend += spend
        self.models |= models
        self.unread_ledgers += trial.ledger in ("unread", "failed")
        self.refused_hosts.update(trial.refused_hosts)
        if trial.subscription:
            self.subscribed_arms.add(trial.arm)
        if attempt.invalid_reason:
            self.invalid_usd[attempt.invalid_reason, attempt.caused_by] += spend.recorded
        if attempt.role == "smoke":
            self.smoke.append((trial.arm, *requests_ok(recorded.metered_calls)))
            return
        bad_requests = self.bad_requests[trial.arm]
        for call in recorded.metered_calls:
            if call.is_bad_request:
                bad_requests.add(call)
        if recorded.counts:
            self._add_counted(recorded, models)

    def _add_attempt(self, attempt: Attempt) -> None:
        self.days.add(attempt.created_at.date())
        if self.first_start_id is None and attempt.role != "smoke":
            self.first_start_id = attempt.start_id
        if attempt.invalid_reason:
            self.invalid_attempts[attempt.invalid_reason, attempt.caused_by] += 1
        if attempt.probe_before:
            self.probes[attempt.probe_before] += 1

    def _add_counted(self, recorded: RecordedTrial, models: set[str]) -> None:
        trial, score, first = recorded.trial, recorded.score, recorded.first_score
        arm = self.arms[trial.arm]
        arm.add_trial(trial)
        if trial.withheld_files:
            arm.changed_tests.append((recorded.attempt.workload, recorded.attempt.pair, trial.id, trial.withheld_files))
        arm.models_used |= {(trial.model, model) for model in models}
        for call in recorded.metered_calls:
            arm.add_call(call)
        if trial.cost_usd is not None:
            arm.priced.add(recorded, self.prices)
        if score is None:
            return
        self.successes[recorded.attempt.workload] += score.success is True
        self.judged_under.add((recorded.attempt.workload, score.start_id))
        for gate in score.gates:
            if gate.passed is None:
                arm.broken_gates[gate.name, gate.note] += 1
        if first and first.id != score.id:
            self.rescored += 1
            self.changed_by_rescoring += first.success != score.success


@dataclass(frozen=True)
class RecordSummary:
    """A run's starts and totals, and a way to read single trials again."""

    starts: list[Start]  # never empty; the last holds the lock in force
    folder: ResultsFolder | None  # None for a bundle
    tally: RunTally
    read_again: Callable[[Iterable[str]], Iterator[RecordedTrial]]  # whole trials, by their ids

    @property
    def arms(self) -> list[tuple[str, ArmTally]]:
        """Those with trials that count, by name."""
        return sorted(self.tally.arms.items())
