"""The cluster as a fleet: taking workers on as they come, checking each against the lock, and seating pairs."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

from paircost.errors import BadInputError, PaircostError, StoppedEarlyError
from paircost.plan.study import Study
from paircost.runner.cluster.remote_site import RemoteSite, UnfitWorkerError
from paircost.runner.cluster.station import Survey
from paircost.runner.cluster.supplies import Depot
from paircost.runner.cluster.switchboard import Switchboard, open_switchboard
from paircost.runner.fleet import WorkerLostError
from paircost.runner.locking import refuse_other_clients
from paircost.runner.orders import Terms
from paircost.runner.scratch import scratch_folder
from paircost.runner.session import Session

FIRST_WORKER_S = 20
NEXT_WORKER_S = 60
_STRAGGLERS_S = 10
_TO_LEAVE_S = 30

Stage = Literal["checking", "fit", "equipping", "ready", "unfit"]


@dataclass
class _Member:
    threads: int
    stage: Stage = "checking"
    site: RemoteSite | None = None
    survey: Survey | None = None
    fault: PaircostError | None = None
    pairs: int = 0

    @property
    def free_threads(self) -> int:
        usable = self.stage == "ready" and self.site and not self.site.link.closed.done()
        return self.threads - self.pairs if usable else 0


@dataclass
class Cluster:
    switchboard: Switchboard
    study: Study
    survey: Callable[[RemoteSite], Awaitable[Survey]]
    frozen_clients: Mapping[str, str]
    note: Callable[[str], None]
    clients: Mapping[str, str] = field(default_factory=dict)
    sandbox: str | None = None
    _members: dict[str, _Member] = field(default_factory=dict)
    _tasks: set[asyncio.Task[None]] = field(default_factory=set)
    _change: asyncio.Event = field(default_factory=asyncio.Event)
    _engagement: tuple[Depot, Terms] | None = None
    _failure: Exception | None = None
    _seating: asyncio.Lock = field(default_factory=asyncio.Lock)

    def concurrency(self) -> int:
        threads = sum(member.threads for member in self._in("ready"))
        return max(1, min(self.study.plan.design.concurrency, threads))

    async def muster(self) -> None:
        """Wait for the workers that are there now, and take the versions that they agree on."""
        self._start(self._operate())
        if not await self._until(lambda: self._members, FIRST_WORKER_S):
            raise BadInputError(f"--cluster: the scheduler has had no worker for {FIRST_WORKER_S} seconds.")
        fit = await self._all_past("checking", "fit")
        surveys = [member.survey for member in fit if member.survey]
        if any(survey != surveys[0] for survey in surveys):
            listed = "".join(f"\n  {member.site and member.site.worker}: {member.survey}" for member in fit)
            raise BadInputError(f"--cluster: the workers differ, and no lock says which is right.{listed}")
        self.clients, self.sandbox = surveys[0].clients, surveys[0].sandbox

    @asynccontextmanager
    async def engaged(self, session: Session, terms: Terms) -> AsyncIterator[None]:
        self._engagement = Depot(session), terms
        for member in self._in("fit"):
            self._move(member, "equipping")
        try:
            ready = await self._all_past("equipping", "ready")
            self.note(f"Cluster: {len(ready)} workers, up to {self.concurrency()} at once.")
            yield
            leaving = (member.site.link.ask("leave") for member in self._in("ready") if member.site)
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.gather(*leaving, return_exceptions=True), _TO_LEAVE_S)
        finally:
            await self.disband()  # before the record closes

    @asynccontextmanager
    async def seat(self) -> AsyncIterator[RemoteSite]:
        async with self._seating:  # first come, first served
            while not (free := [member for member in self._members.values() if member.free_threads]):
                await self._wait_for_a_thread()
        member = min(free, key=lambda member: member.pairs / member.threads)
        assert member.site
        member.pairs += 1
        try:
            yield member.site
        finally:
            member.pairs -= 1
            self._announce()

    async def disband(self) -> None:
        tasks = list(self._tasks)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _wait_for_a_thread(self) -> None:
        if not self._in("ready", "equipping"):
            self.note(f"No worker is left. Waiting {NEXT_WORKER_S} s for another.")
            if not await self._until(lambda: self._in("ready", "equipping"), NEXT_WORKER_S):
                raise StoppedEarlyError("No worker is left. Start one, and the same command goes on from here.")
        await self._until(
            lambda: any(each.free_threads for each in self._members.values()) or not self._in("ready", "equipping")
        )

    async def _all_past(self, stage: Stage, goal: Stage) -> list[_Member]:
        """Those that reach the goal. One that is slow joins later, and holds nobody up."""
        await self._until(lambda: self._in(goal) or not self._in(stage))
        await self._until(lambda: not self._in(stage), _STRAGGLERS_S)
        if not (passed := self._in(goal)):
            faults = (member.fault for member in self._members.values() if member.fault)
            fault = next(faults, StoppedEarlyError("Every worker was lost."))
            raise type(fault)(f"No worker can run this plan. {fault}")
        return passed

    async def _operate(self) -> None:
        self._failure = await self.switchboard.operate(self._take_on)
        self._announce()

    def _take_on(self, threads: Mapping[str, int]) -> None:
        for worker in [worker for worker, member in self._members.items() if member.fault and worker not in threads]:
            del self._members[worker]
        for worker in threads.keys() - self._members.keys():
            self._members[worker] = _Member(threads[worker])
            self._start(self._employ(worker, self._members[worker]))
        self._announce()

    async def _employ(self, worker: str, member: _Member) -> None:
        try:
            async with self.switchboard.link_to(worker) as link:
                member.site = RemoteSite(worker, link, self.study)
                member.survey = await self.survey(member.site)
                refuse_other_clients(self.frozen_clients, member.survey.clients)
                self._move(member, "equipping" if self._engagement else "fit")
                await self._until(lambda: member.stage == "equipping")
                assert self._engagement
                refuse_other_clients(self.clients, member.survey.clients)
                if member.survey.sandbox != self.sandbox:
                    raise BadInputError(f"Its sandbox is {member.survey.sandbox}, and the run's is {self.sandbox}.")
                async with member.site.engaged(*self._engagement):
                    self._move(member, "ready")
                    raise await asyncio.shield(link.closed)
        except (PaircostError, OSError) as error:
            self._dismiss(worker, member, error)
        except Exception as error:
            self._failure = error
        self._move(member, "unfit")

    def _dismiss(self, worker: str, member: _Member, error: Exception) -> None:
        if isinstance(error, WorkerLostError) and not isinstance(error, UnfitWorkerError):
            del self._members[worker]  # it may come back
        elif member.stage == "ready" and not isinstance(error, UnfitWorkerError):
            self._failure = error  # the record or the scheduler, and no fault of the worker's
        elif error is not self._failure:
            kind = type(error) if isinstance(error, PaircostError) else BadInputError
            member.fault = kind(f"{worker}: {error}")
            self.note(f"Not using the worker {member.fault}")

    def _in(self, *stages: Stage) -> list[_Member]:
        return [member for member in self._members.values() if member.stage in stages]

    def _move(self, member: _Member, stage: Stage) -> None:
        member.stage = stage
        self._announce()

    def _announce(self) -> None:
        self._change.set()
        self._change = asyncio.Event()

    async def _until(self, condition: Callable[[], object], seconds: float | None = None) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not self._failure and not condition():
                    await self._change.wait()
        if self._failure:
            raise self._failure
        return bool(condition())

    def _start(self, work: Awaitable[None]) -> None:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


@asynccontextmanager
async def open_cluster(
    address: str,
    study: Study,
    results: Path,
    frozen_clients: Mapping[str, str],
    note: Callable[[str], None],
    *,
    rehearsal: bool,
) -> AsyncIterator[Cluster]:
    with scratch_folder() as scratch:
        async with open_switchboard(address) as switchboard:
            survey = partial(RemoteSite.survey, results=results, scratch=scratch, rehearsal=rehearsal)
            cluster = Cluster(switchboard, study, survey, frozen_clients, note)
            try:
                await cluster.muster()
                yield cluster
            finally:
                await cluster.disband()
