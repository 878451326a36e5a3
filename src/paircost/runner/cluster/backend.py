"""Running trials on a cluster: adding workers as they come, and checking each against the lock."""

import asyncio
import itertools
import logging
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from paircost.errors import BadInputError, PaircostError
from paircost.plan.loading import LoadedPlan
from paircost.plan.tasks import Task
from paircost.runner.backend import WorkerLostError
from paircost.runner.cluster.dask_transport import DaskTransport, SchedulerLostError, open_transport
from paircost.runner.cluster.file_sync import ArchiveCache
from paircost.runner.cluster.remote_executor import RemoteExecutor, UnfitWorkerError
from paircost.runner.cluster.worker_pool import WorkerEntry, WorkerPool
from paircost.runner.cluster.worker_service import WorkerFacts, WorkerService
from paircost.runner.preflight.gate_proof import GateFault, Proof, gate_fault, program_not_found
from paircost.runner.preflight.locking import refuse_other_clients
from paircost.runner.progress import Note
from paircost.runner.providers import ModelProvider
from paircost.runner.requests import RunSettings
from paircost.runner.rescoring import holds_path
from paircost.runner.state import RunState
from paircost.trial.last_line import tail_of
from paircost.trial.resources import TrialResources
from paircost.trial.solution import solved
from paircost.trial.workspace.scratch import scratch_folder
from paircost.util.file_trees import remove
from paircost.util.wording import pluralize

_log = logging.getLogger(__name__)
FIRST_WORKER_S = 20
_TO_CLOSE_S = 30


@dataclass
class ClusterBackend:
    """Runs trials on whichever workers have passed their checks."""

    transport: DaskTransport
    loaded: LoadedPlan
    check_worker: Callable[[RemoteExecutor], Awaitable[WorkerFacts]]
    frozen_clients: Mapping[str, str]
    note: Note
    clients: Mapping[str, str] = field(default_factory=dict)
    sandbox: str | None = None

    def __post_init__(self) -> None:
        self._pool = WorkerPool(self.note)
        self._tasks: set[asyncio.Task[None]] = set()
        self._run_inputs: asyncio.Future[tuple[ArchiveCache, RunSettings, dict[str, Proof]]] = asyncio.Future()
        self._archives: ArchiveCache | None = None
        self._proofs = itertools.count()

    def concurrency(self) -> int:
        threads = sum(member.threads for member in self._pool.in_state("ready"))
        return max(1, min(self.loaded.plan.design.concurrency, threads))

    def acquire(self) -> AbstractAsyncContextManager[RemoteExecutor]:
        return self._pool.acquire()

    async def wait_for_workers(self) -> None:
        """Wait for the workers that are there now, and take the versions that they agree on."""
        pool = self._pool
        self._in_background(self.transport.run(self._add_workers))
        if not await pool.until(lambda: pool.members or pool.refused, FIRST_WORKER_S):
            raise BadInputError(f"--cluster: the scheduler has had no worker for {FIRST_WORKER_S} seconds.")
        fit = await pool.wait_until_past("checking", "fit")
        if any(member.facts != fit[0].facts for member in fit):
            listed = "".join(f"\n  {member.executor.worker}: {member.facts}" for member in fit)
            raise BadInputError(f"--cluster: the workers differ, and no lock says which is right.{listed}")
        self.clients, self.sandbox = fit[0].facts.clients, fit[0].facts.sandbox

    async def gate_fault(self, run_state: RunState, proof: Proof) -> GateFault | None:
        """Prove a task's gates on a worker. The solution runs here, so that no worker holds it."""
        task, solved = proof.task, None
        if task.harbor:
            return await self._fault_on_workers(run_state, proof)
        if task.solution:
            with suppress(BadInputError):  # `references_for` says so
                solved = await solve_for_workers(run_state.resources, task)
        try:
            return await self._fault_on_workers(
                run_state, Proof(replace(task, solution=None), proof.runs, solved=solved)
            )
        finally:
            if solved:
                remove(solved)

    async def _fault_on_workers(self, run_state: RunState, proof: Proof) -> GateFault | None:
        """Try the proof on each worker in turn, since what only one of them lacks is no fault of the gates."""
        members, fault, error = await self._pool.connected(), None, None
        first = next(self._proofs) % len(members)
        for member in (*members[first:], *members[:first]):
            try:
                found = await member.executor.gate_fault(self._archives_of(run_state), proof)
            except WorkerLostError:
                continue
            except (PaircostError, OSError) as own:
                error = BadInputError(f"No worker can run this plan. {member.executor.worker}: {own}")
                continue
            if found is None or found.kind in ("flaky", "passes_untouched"):
                return found
            fault = replace(found, message=f"On the worker {member.executor.worker}: {found.message}")
        if fault is None and error:
            raise error
        return fault or await self._fault_on_workers(run_state, proof)

    def _archives_of(self, run_state: RunState) -> ArchiveCache:
        self._archives = self._archives or ArchiveCache(run_state)
        return self._archives

    @asynccontextmanager
    async def prepared(self, run_state: RunState, settings: RunSettings) -> AsyncIterator[None]:
        references = await references_for(run_state, settings, self.note)
        self._run_inputs.set_result((self._archives_of(run_state), settings, references))
        try:
            ready = len(await self._pool.wait_until_past("fit", "ready"))
            self.note(f"Cluster: {pluralize(ready, 'worker')}, up to {self.concurrency()} at once.")
            yield
            closing = (member.executor.channel.call(WorkerService.close) for member in self._pool.in_state("ready"))
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.gather(*closing, return_exceptions=True), _TO_CLOSE_S)
        finally:
            await self.close()  # before the record closes

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _add_workers(self, threads: Mapping[str, int]) -> None:
        pool = self._pool
        pool.refused = {worker: fault for worker, fault in pool.refused.items() if worker in threads}
        for worker in threads.keys() - pool.members.keys() - pool.refused.keys():
            pool.members[worker] = WorkerEntry(threads[worker])
            self._in_background(self._manage(worker, pool.members[worker]))
        pool.changed()

    async def _manage(self, worker: str, member: WorkerEntry) -> None:
        """Check, prepare and keep a worker, until an error ends its channel."""
        try:
            async with self.transport.channel_to(worker) as channel:
                member.executor = RemoteExecutor(worker, channel, self.loaded)
                member.facts = await self.check_worker(member.executor)
                refuse_other_clients(self.frozen_clients, member.facts.clients)
                member.state = "fit"
                self._pool.changed()
                await self._prepare(member)
        except UnfitWorkerError as error:
            self._refuse(worker, error)
        except WorkerLostError as error:  # it may come back
            _log.info("%s", error)
        except (PaircostError, OSError) as error:
            if member.state == "ready" or isinstance(error, SchedulerLostError):
                raise  # the record or the scheduler, and no fault of the worker's
            self._refuse(worker, error)
        finally:
            del self._pool.members[worker]
            self._pool.changed()

    async def _prepare(self, member: WorkerEntry) -> None:
        archives, settings, references = await asyncio.shield(self._run_inputs)
        refuse_other_clients(self.clients, member.facts.clients)
        if member.facts.sandbox != self.sandbox:
            raise BadInputError(f"Its sandbox is {member.facts.sandbox}, and the run's is {self.sandbox}.")
        async with member.executor.prepared(archives, settings, references):
            member.state = "ready"
            _log.info("Using the worker %s, with %d threads", member.executor.worker, member.threads)
            self._pool.changed()
            raise await asyncio.shield(member.executor.channel.closed)

    def _refuse(self, worker: str, error: Exception) -> None:
        kind = type(error) if isinstance(error, PaircostError) else BadInputError
        self._pool.refused[worker] = kind(f"{worker}: {error}")
        self.note(f"Not using the worker {worker}: {error}")

    def _in_background(self, work: Coroutine[Any, Any, None]) -> None:
        """Start a background task. An error in it ends the run."""

        async def watched() -> None:
            try:
                await work
            except Exception as error:
                self._pool.fail(error)

        self._tasks.add(task := asyncio.create_task(watched()))
        task.add_done_callback(self._tasks.discard)


@asynccontextmanager
async def open_cluster(
    address: str, loaded: LoadedPlan, provider: ModelProvider, results: Path, frozen: Mapping[str, str], note: Note
) -> AsyncIterator[ClusterBackend]:
    with scratch_folder() as scratch:
        async with open_transport(address) as transport:
            check = partial(RemoteExecutor.check, results=results, scratch=scratch, provider=provider)
            cluster = ClusterBackend(transport, loaded, check, frozen, note)
            try:
                await cluster.wait_for_workers()
                yield cluster
            finally:
                await cluster.close()


async def references_for(run_state: RunState, settings: RunSettings, note: Note) -> dict[str, Proof]:
    """Return the proof that each new worker must pass for each workload: its first task, solved here if it can be."""
    references = {}
    for workload in () if settings.provider.is_scripted else settings.workloads:  # a rehearsal needs none
        task = run_state.loaded.tasks[workload][0]
        proof = Proof(replace(task, solution=None, passes_untouched=True), runs=1)
        try:
            if task.harbor:
                proof = Proof(task, runs=1)
            elif task.solution:
                good = replace(proof, solved=await solve_for_workers(run_state.resources, task))
                if fault := await gate_fault(run_state.resources, good):
                    raise BadInputError(f"Its solution does not pass here. {fault.message}")
                proof = good
        except BadInputError as error:  # this machine need not have the tools
            note(f"The workers' gates cannot be tried for {workload}. {error}")
        references[workload] = proof
    return references


async def solve_for_workers(resources: TrialResources, task: Task) -> Path:
    """Return a new folder with the solution's work. Raise if this machine cannot do that work for another."""
    async with solved(resources, task) as (workspace, folder, _changes):
        if program := program_not_found(tail_of(folder.stderr, 4000)):
            raise BadInputError(f"Its solution needs {program}, which is not installed here.")
        if holds_path(folder, workspace.root):
            raise BadInputError("The work of its solution holds its own full path.")
        return folder.path.rename(resources.scratch / f"reference-{secrets.token_hex(8)}")
