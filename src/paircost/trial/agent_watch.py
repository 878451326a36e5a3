"""Watching a running agent for reasons to end it before its time limit."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from paircost.agents.base import Lingering
from paircost.meter.session import TrialSession
from paircost.trial.process.background import BackgroundJobs
from paircost.trial.process.commands import Command, Exit, Supervisors
from paircost.trial.sandbox.base import Confinement, SecondsLeft
from paircost.trial.workspace.workspace import Workspace
from paircost.util import clock
from paircost.util.threads import in_thread

_log = logging.getLogger(__name__)
LONGEST_PAUSE_S = 60  # a longer one outlasts the client's own timers, and soon the provider's cache
_CHECK_INTERVAL_S = 0.25
_CHECKS_PER_JOB_SAMPLE = 4

_Probe = Callable[[], Lingering | None] | None  # finds whether the client has answered, and only waits for jobs


class AgentWatch:
    """Runs a trial's prompts, and ends the agent on a meter's stop, a full disk, a long pause or an idle wait."""

    def __init__(
        self,
        workspace: Workspace,
        session: TrialSession,
        time_limit: SecondsLeft,
        proxy_failed: asyncio.Event | None = None,
    ) -> None:
        self.idle_s = 0.0  # spent after an answer, waiting for jobs that did nothing
        self._workspace, self._session = workspace, session
        self._stops = list(filter(None, [session.stopped, proxy_failed]))
        self._seconds_left: SecondsLeft = lambda: time_limit() + session.waited_s + self.idle_s
        self._away_at_start = clock.time_away()

    @property
    def long_pause_s(self) -> float | None:
        """How long the runner has been suspended, if that is too long for the trial to count."""
        return away if (away := clock.time_away() - self._away_at_start) > LONGEST_PAUSE_S else None

    async def run(self, confinement: Confinement, supervisors: Supervisors, job: Command, lingering: _Probe) -> Exit:
        """Run one prompt's command. One that is ended after its answer gets the status that it would have had."""
        stop, ancestors = asyncio.Event(), list[int]()
        watching = asyncio.create_task(self._until_reason(lingering, ancestors))
        tasks = (watching, *(asyncio.create_task(each.wait()) for each in self._stops))
        for task in tasks:
            task.add_done_callback(lambda _task: stop.set())
        try:
            job = replace(job, on_start=ancestors.append)
            ended = await confinement.run(supervisors, job, self._seconds_left, stop)
            answered, stopped = watching.result() if watching.done() else None, stop.is_set()
        finally:
            for task in tasks:
                task.cancel()
        if ended.timed_out and lingering:
            answered = await in_thread(lingering)
        if answered or stopped:
            _log.info("%s was ended early: %s", job.label, self._reason())
        return Exit(answered.exit_code) if answered else ended

    def _reason(self) -> str:
        if self._session.stop:
            return f"the meter stopped it ({self._session.stop.reason})"
        if self._stops[-1].is_set():
            return "its proxy failed"
        if pause_s := self.long_pause_s:
            return f"the run was suspended for {pause_s:.0f} s"
        return self._workspace.disk.filled or "it had answered, and only waited for its background jobs"

    async def _until_reason(self, lingering: _Probe, ancestors: list[int]) -> Lingering | None:
        """Wait for a full disk, a long pause or idle jobs. For the last, return the client's state."""
        waited_for, jobs = None, None
        while True:
            for _ in range(_CHECKS_PER_JOB_SAMPLE):
                await asyncio.sleep(_CHECK_INTERVAL_S)
                await self._workspace.check_disk()
                if self._workspace.disk.filled or self.long_pause_s:
                    return None
            if not (lingering and ancestors):
                continue
            if (found := lingering()) != waited_for:
                waited_for, jobs = found, BackgroundJobs(ancestors[0], found.outputs) if found else None
            if jobs is None:
                continue
            only_waiting = await in_thread(partial(jobs.will_not_end, self._seconds_left()))
            if only_waiting and lingering() == found:
                self.idle_s += jobs.idle_s
                return found
