"""One trial's access to the meter."""

import asyncio
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

from paircost.meter.routes import SUBSCRIPTION_PREFIX, Routes
from paircost.record.rows import COST_UNKNOWN, Call


@dataclass(frozen=True)
class Stop:
    """Why the meter will pass no more of a trial's calls."""

    reason: Literal["cap", "trial_cap", "refused", "rate_limited", "record"]
    message: str
    retry_after_s: float | None = None
    usage_window: bool = False  # a subscription's allowance is used up


class Line:
    def __init__(
        self, trial_id: str, routes: Routes, trial_cap: Decimal | None = None, *, stop_on_errors: bool = True
    ) -> None:
        self.trial_id = trial_id
        self.routes = routes
        self.trial_cap = trial_cap
        self.stop_on_errors = stop_on_errors  # whether a 429 or a refused key ends the line
        # A client behaves differently on a subscription, and tells one by the token's form.
        self.key = (SUBSCRIPTION_PREFIX if routes["anthropic"].subscription else "paircost-") + secrets.token_hex(24)
        self.calls: list[Call] = []
        self.context_tokens: dict[str, int] = {}  # by reply id, for a request that continues from one
        self.settled_usd = Decimal(0)
        self.starting_parts: dict[str, Any] | None = None
        self.stop: Stop | None = None
        self.stopped = asyncio.Event()
        self.open = True
        self.in_flight: set[asyncio.Task[Any]] = set()
        self.queued: set[asyncio.Task[Any]] = set()  # those of them that wait for room under the cap
        self._waited_s = 0.0
        self._waiting_since = 0.0

    @property
    def cost_usd(self) -> Decimal | None:
        return None if any(call.state in COST_UNKNOWN for call in self.calls) else self.settled_usd

    @property
    def waited_s(self) -> float:
        """Time spent waiting for room under the cap, which is not the agent's doing."""
        return self._waited_s + (time.monotonic() - self._waiting_since if self.queued else 0)

    def end(self, stop: Stop) -> None:
        # A trial that reached its own cap would count, so any other reason outranks that one.
        if self.stop is None or self.stop.reason == "trial_cap":
            self.stop = stop
        self.stopped.set()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        self._waited_s, self._waiting_since = self.waited_s, time.monotonic()
        task = asyncio.current_task()
        assert task is not None
        self.queued.add(task)
        try:
            yield
        finally:
            self._waited_s, self._waiting_since = self.waited_s, time.monotonic()
            self.queued.remove(task)
