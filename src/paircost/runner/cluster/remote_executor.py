"""One worker, as the coordinator uses it."""

import shutil
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path

from paircost.errors import BadInputError, PaircostError
from paircost.plan.loading import LoadedPlan
from paircost.plan.tasks import Task
from paircost.record.rows import InvalidReason
from paircost.runner.backend import WorkerLostError
from paircost.runner.cluster.file_sync import ArchiveCache, FileSync
from paircost.runner.cluster.file_transfer import FileReceiver, send_once
from paircost.runner.cluster.path_mirror import PathMirror, exposures_to_send
from paircost.runner.cluster.remote_call_log import LogService, RecordService
from paircost.runner.cluster.rpc import RpcChannel
from paircost.runner.cluster.tunnel import TunnelService
from paircost.runner.cluster.worker_service import WorkerFacts, WorkerService, is_installed
from paircost.runner.local.freeze import LocalFreeze
from paircost.runner.preflight.gate_proof import GateFault, Proof
from paircost.runner.providers import ModelProvider
from paircost.runner.requests import RunSettings, TrialOutput, TrialRequest
from paircost.runner.resources import hidden_from_trials
from paircost.util.files import NOT_CONTENT, walk


class UnfitWorkerError(WorkerLostError):
    """A worker's own machine failed, so it gets no more work."""


class RemoteExecutor:
    """Runs trials on one worker, after sending it the files that they need."""

    def __init__(self, worker: str, channel: RpcChannel, loaded: LoadedPlan) -> None:
        self.worker = worker
        self.channel = channel
        self._loaded = loaded
        self._sync: FileSync | None = None
        channel.serve(LogService(worker))

    async def check(self, results: Path, scratch: Path, provider: ModelProvider) -> WorkerFacts:
        """Send what its clients need to start, and have it try them, its keys and its sandbox."""
        loaded = self._loaded
        mirror = self._mirror = PathMirror(*await self.channel.call(WorkerService.local_paths))
        named = hidden_from_trials(loaded, results)
        hidden = {*named, *map(Path.resolve, named)}  # the worker may not have the links that lead to them
        exposed = exposures_to_send(loaded, hidden)
        for path in exposed:
            names = [name for name, _status in walk(path, NOT_CONTENT)] if path.is_dir() else None
            await send_once(self.channel, path, scratch, mirror.of(path), names)
        for script in loaded.agent_scripts:
            await send_once(self.channel, script, scratch, mirror.of(script))
        moved = mirror.loaded(loaded, exposed)
        private = [*hidden, *map(mirror.of, hidden)]
        return await self.channel.call(WorkerService.check, moved, private, _gates_need(moved), provider)

    @asynccontextmanager
    async def prepared(
        self, archives: ArchiveCache, settings: RunSettings, references: Mapping[str, Proof]
    ) -> AsyncIterator[None]:
        run_state, loaded = archives.run_state, self._loaded
        self._archives, record = archives, RecordService(run_state)
        self.channel.serve(record)
        self._own_scripts = LocalFreeze(loaded, settings.files, {})
        self.channel.serve(FileReceiver(run_state.resources.scratch, lambda trial: run_state.folder.trial(trial).path))
        if settings.provider.is_scripted:
            self.channel.serve(TunnelService())
        programs = [loaded.command(arm.command).argv[0] for arm in loaded.plan.arms.values() if arm.command]
        relative = [program for program in programs if not program.startswith("/")]
        holders = [fixture for fixture in loaded.fixtures if any(shutil.which(fixture / each) for each in relative)]
        needed = [*loaded.agent_scripts, *loaded.treatments, *holders[:1]]
        await self._file_sync(archives).provide(needed, loaded.dependencies)
        for workload, proof in references.items():
            fault = await self.gate_fault(archives, proof)
            if fault and proof.solved:
                raise BadInputError(f"There the gates of {workload} do not pass the solution. {fault.message}")
            if fault and fault.kind == "cannot_start":
                raise BadInputError(f"There the gates of {workload} cannot run. {fault.message}")
        await self.channel.call(WorkerService.prepare, settings, run_state.price_config)
        try:
            yield
        finally:
            self.channel.close(WorkerLostError(f"The worker {self.worker} was let go."))
            record.write_off()

    async def refuse_changes(self, task: Task) -> None:
        await self._own_scripts.refuse_changes(task.gate_scripts)
        async with self._naming_the_worker():
            await self._file_sync(self._archives).provide(task.gate_scripts)
            await self.channel.call(WorkerService.refuse_changes, self._mirror.task(task))

    async def run(self, request: TrialRequest) -> TrialOutput:
        task, mirror, file_sync = request.task, self._mirror, self._file_sync(self._archives)
        async with self._naming_the_worker(), AsyncExitStack() as stack:
            check_scripts = task.tree_check.scripts if task.tree_check else []
            await file_sync.provide([None if request.tree else task.fixture, task.oracle, *check_scripts])
            await file_sync.provide_environment(task)
            if request.tree:
                await stack.enter_async_context(file_sync.tree(request.tree))
                request = replace(request, tree=mirror.of(request.tree))
            if handover := request.handover:
                await stack.enter_async_context(file_sync.temporary_copy(handover.folder))
                request = replace(request, handover=replace(handover, folder=mirror.of(handover.folder)))
            output = await self.channel.call(WorkerService.run, replace(request, task=mirror.task(task)))
        named = [  # such as a full disk, which the user has to find
            replace(fault, detail=f"On the worker {self.worker}: {fault.detail}")
            if fault.reason is InvalidReason.INTERRUPTED
            else fault
            for fault in output.faults
        ]
        return replace(output, faults=named)

    async def gate_fault(self, archives: ArchiveCache, proof: Proof) -> GateFault | None:
        task, mirror, file_sync = proof.task, self._mirror, self._file_sync(archives)
        async with AsyncExitStack() as stack:
            await file_sync.provide([task.fixture, task.oracle, *task.gate_scripts], task.dependencies)
            await file_sync.provide_environment(task)
            if proof.solved:
                await stack.enter_async_context(file_sync.temporary_copy(proof.solved))
            moved = Proof(mirror.task(task), proof.runs, solved=proof.solved and mirror.of(proof.solved))
            return await self.channel.call(WorkerService.prove, moved)

    def _file_sync(self, archives: ArchiveCache) -> FileSync:
        self._sync = self._sync or FileSync(self.channel, self._mirror, archives)
        return self._sync

    @asynccontextmanager
    async def _naming_the_worker(self) -> AsyncIterator[None]:
        """Add the worker's name to its errors, and drop it if its own machine fails."""
        try:
            yield
        except WorkerLostError:
            raise
        except PaircostError as error:
            if self.channel.closed.done():
                raise
            raise type(error)(f"On the worker {self.worker}: {error}") from None
        except OSError as error:
            self.channel.close(failed := UnfitWorkerError(f"The worker {self.worker} failed: {error}."))
            raise failed from None


def _gates_need(moved: LoadedPlan) -> list[str]:
    """Return the installed programs and files that the gates use, which every worker must have too."""
    words = {
        word
        for tasks in moved.tasks.values()
        for task in tasks
        if not task.image
        for gate in task.gates.values()
        for word in (*gate.programs, *map(str, gate.files))
        if Path(word) not in gate.scripts and (word.startswith("/") or "/" not in word)
    }
    return sorted(filter(is_installed, words))
