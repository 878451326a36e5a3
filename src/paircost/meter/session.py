"""One trial's access to the meter."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from math import inf
from pathlib import Path
from typing import Any, Literal

from paircost.meter.failures import Failure
from paircost.meter.request import UpstreamRequest
from paircost.meter.routes import SUBSCRIPTION_PREFIX, Routes
from paircost.meter.transcript.writer import TranscriptWriter
from paircost.pricing.book import stands_for
from paircost.record.rows import Call
from paircost.util import clock

_log = logging.getLogger(__name__)


@dataclass
class OpenFailure:
    """A failed request that no answered one has followed."""

    request: UpstreamRequest
    failure: Failure
    times_seen: int  # by the client, in a row; 0 while the meter is still trying again
    since: float  # when the first of the failures in a row that the client has not seen came
    request_at_fault: bool = False  # the upstream answered a probe, and fails on this request


class CallHistory:
    """A trial's answered requests and its latest failure, from which probes and blame are decided."""

    def __init__(self, main_model: str | None) -> None:
        self._main_model = main_model
        self._first_answered: dict[str | None, UpstreamRequest] = {}  # for each model
        self._newest_answered_at = -inf  # when the agent made the newest main request that was answered
        self.open_failure: OpenFailure | None = None

    def answered(self, request: UpstreamRequest) -> None:
        self._first_answered.setdefault(request.model, request)
        if self._is_main(request):
            self._newest_answered_at = max(self._newest_answered_at, request.made_at)
        if self._supersedes(request):
            self.open_failure = None

    def failed(
        self, request: UpstreamRequest, failure: Failure, *, seen: bool, request_at_fault: bool = False
    ) -> OpenFailure:
        """Note and return a failure. `seen` says whether the client gets it."""
        times_seen = 1 + (self.open_failure.times_seen if self.open_failure else 0) if seen else 0
        noted = OpenFailure(request, failure, times_seen, self.waiting_since(), request_at_fault)
        overtaken = not seen and request.made_at < self._newest_answered_at
        if self._supersedes(request) and not overtaken:
            self.open_failure = noted
        return noted

    def waiting_since(self) -> float:
        """Return when the wait for the upstream began. It goes on when a client gives up and asks again."""
        known = self.open_failure
        return known.since if known and not known.times_seen else clock.now()

    def is_side_call(self, request: UpstreamRequest) -> bool:
        """Return whether it is for another model than the main one, which has answered."""
        return not self._is_main(request) and any(map(self._is_main, self._first_answered.values()))

    def is_known_bad(self, request: UpstreamRequest) -> bool:
        known = self.open_failure
        return known is not None and known.request_at_fault and known.request.body == request.body

    def probe_for(self, failed: UpstreamRequest) -> UpstreamRequest:
        """Return a request that a working account would answer: one that it has answered, if there is any."""
        same_model = self._first_answered.get(failed.model)
        any_model = None if self._is_main(failed) else next(iter(self._first_answered.values()), None)
        return same_model or any_model or failed.without_conversation()

    def _supersedes(self, request: UpstreamRequest) -> bool:
        """Return whether its outcome replaces the open failure. A side call's never replaces the main model's."""
        return self.open_failure is None or self._is_main(request) or not self._is_main(self.open_failure.request)

    def _is_main(self, request: UpstreamRequest) -> bool:
        return self._main_model is None or stands_for(self._main_model, request.model or "")


@dataclass(frozen=True)
class Stop:
    """Why the meter will pass no more of a trial's calls."""

    reason: Literal["cap", "trial_cap", "refused", "rate_limited", "upstream", "counts", "record"]
    message: str
    retry_after_s: float | None = None
    lasting: bool = False  # waiting has not helped or will not, so running the pair again now is of no use


@dataclass(frozen=True)
class CallRules:
    """How the meter treats one trial's calls."""

    # Passing errors are tried again under `wait`, and a 429 ends the trial under `rerun`. `ignore` only relays.
    on_errors: Literal["wait", "rerun", "ignore"] = "rerun"
    upstream_wait_s: float = 0
    trial_cap: Decimal | None = None
    main_model: str | None = None
    check_counts: bool = True  # off where a ledger gives the cost, since a gateway's own cache bills nothing


_DEFAULT_RULES = CallRules()


class TrialSession:
    """A trial's key to the meter, with its routes, its calls so far and any reason to stop it."""

    def __init__(
        self, trial_id: str, routes: Routes, rules: CallRules = _DEFAULT_RULES, transcript: Path | None = None
    ) -> None:
        self.trial_id = trial_id
        self.routes = routes
        self.rules = rules
        self.history = CallHistory(rules.main_model)
        # A client behaves differently on a subscription, and tells one by the token's form.
        self.key = (SUBSCRIPTION_PREFIX if routes["anthropic"].subscription else "paircost-") + secrets.token_hex(24)
        self.transcript = TranscriptWriter(transcript, self.key) if transcript else None
        self.calls: list[Call] = []  # the agent's, without the meter's probes
        self.context_tokens: dict[str, int] = {}  # by reply id, for a request that continues from one
        self.relays: dict[str, Callable[..., Awaitable[Any]]] = {}  # by path, for requests that are no model calls
        self.settled_usd = Decimal(0)
        self.starting_parts: dict[str, Any] | None = None
        self.stop: Stop | None = None
        self.stopped = asyncio.Event()
        self.open = True
        self.check_caller: Callable[[int], Awaitable[None]] | None = None  # is given the port of each request
        self.in_flight: set[asyncio.Task[Any]] = set()
        self.queued: set[asyncio.Task[Any]] = set()  # those of them that wait for the cap, or to try again
        self._waited_s = 0.0
        self._waiting_since = 0.0

    @property
    def cost_usd(self) -> Decimal | None:
        return self.settled_usd if all(call.has_cost for call in self.calls) else None

    @property
    def waited_s(self) -> float:
        """Time spent waiting for the cap or the upstream, which is not the agent's doing."""
        return self._waited_s + (clock.now() - self._waiting_since if self.queued else 0)

    def count_as_waiting(self, seconds: float) -> None:
        """Count time that has already passed, such as a failed try's, as waiting."""
        if not self.queued:
            self._waited_s += seconds

    def end(self, stop: Stop) -> None:
        # A trial that reached its own cap would count, so any other reason outranks that one.
        if self.stop is None or self.stop.reason == "trial_cap":
            self.stop = stop
            _log.info("trial %s: no more calls will be sent (%s): %s", self.trial_id, stop.reason, stop.message)
        self.stopped.set()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Count the time inside as waiting, and not as the agent's."""
        self._waited_s, self._waiting_since = self.waited_s, clock.now()
        task = asyncio.current_task()
        assert task is not None
        outermost = task not in self.queued
        self.queued.add(task)
        try:
            yield
        finally:
            self._waited_s, self._waiting_since = self.waited_s, clock.now()
            if outermost:
                self.queued.remove(task)
