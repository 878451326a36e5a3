"""A worker's part in one run: it checks itself, takes in the plan's files, and runs trials."""

import asyncio
import logging
import os
import shutil
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from paircost.errors import BadInputError
from paircost.images.store import ImageStore
from paircost.meter.pricer import CallPricer
from paircost.plan.loading import LoadedPlan
from paircost.plan.tasks import Task
from paircost.record.folder import ResultsFolder
from paircost.record.rows import Trial
from paircost.runner.cluster.file_transfer import FileReceiver, send_once
from paircost.runner.cluster.remote_call_log import RecordService, RemoteCallLog
from paircost.runner.cluster.rpc import RpcChannel
from paircost.runner.cluster.tunnel import tunnelled
from paircost.runner.local.backend import open_executor
from paircost.runner.preflight.clients import ready_clients
from paircost.runner.preflight.clouds import credential_files
from paircost.runner.preflight.gate_proof import GateFault, Proof, gate_fault
from paircost.runner.preflight.keys import refuse_key_in_exposures, refuse_key_in_files, refuse_key_in_plan
from paircost.runner.providers import ModelProvider
from paircost.runner.requests import RunSettings, TrialOutput, TrialRequest
from paircost.runner.resources import resources_in
from paircost.runner.state import PriceConfig
from paircost.trial.workspace.scratch import scratch_folder
from paircost.util.file_trees import remove
from paircost.util.files import digest
from paircost.util.threads import in_thread, run_uninterrupted
from paircost.util.wording import join_truncated

_log = logging.getLogger(__name__)
_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)
_KILLED = {code for number in _SIGNALS for code in (-number, 128 + number)}
_SHUTDOWN_SHOWS_WITHIN_S = 5


@dataclass(frozen=True)
class WorkerFacts:
    """What all the workers of a run must agree on."""

    clients: Mapping[str, str]
    sandbox: str


class WorkerService:
    """A worker's RPC methods. Paths in their arguments are already local to the worker."""

    def __init__(self, channel: RpcChannel, secret_files: Sequence[Path]) -> None:
        self._channel = channel
        self._secret_files = secret_files
        self._stack = AsyncExitStack()
        self._digests: dict[Path, str] = {}

    async def __aenter__(self) -> Self:
        self._scratch = self._stack.enter_context(scratch_folder())
        self._mirror = self._scratch / "mirror"
        self._channel.serve(FileReceiver(self._scratch, Path))
        self._channel.serve(self)
        return self

    async def __aexit__(self, *_exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        await run_uninterrupted(self._stack.aclose())

    async def local_paths(self) -> tuple[Path, str]:
        return self._mirror, sys.executable

    async def check(
        self, loaded: LoadedPlan, hidden: list[Path], gates_need: list[str], provider: ModelProvider
    ) -> WorkerFacts:
        """Check keys, tools and clients, and open the sandbox. `hidden` covers a disk shared with the coordinator."""
        self._loaded = loaded
        loaded.folder.mkdir(parents=True, exist_ok=True)
        await in_thread(provider.require_keys, loaded)  # a cloud's library may fetch a token
        refuse_key_in_plan(loaded)
        if missing := [word for word in gates_need if not is_installed(word)]:
            raise BadInputError(f"The gates need {join_truncated(missing)}, which it does not have.")
        clients = await in_thread(partial(ready_clients, loaded))
        await in_thread(partial(refuse_key_in_exposures, loaded))
        hidden = [*hidden, *credential_files()]
        private = [*hidden, *self._secret_files, self._mirror] if provider.wants_sandbox(loaded) else None
        self._resources = await self._stack.enter_async_context(
            resources_in(self._scratch, loaded, self._digests, private)
        )
        _log.info("Passed its checks, with the sandbox %s and the clients %s", self._resources.sandbox.name, clients)
        return WorkerFacts(clients, self._resources.sandbox.name)

    async def verify_files(self, digests: Mapping[Path, str]) -> None:
        """Raise unless these files, sent or installed, match the lock and hold no key."""

        def check() -> None:
            for path, locked in digests.items():
                if not path.exists():
                    raise BadInputError(f"There is no {path}. `dependencies` must be at the same path on each worker.")
                if digest(path) != locked:
                    raise BadInputError(f"{path} differs from the lock.")
            refuse_key_in_files(self._loaded, digests)

        await in_thread(check)
        self._digests |= digests

    async def use_image(self, name: str, digest: str, archive: Path | None) -> bool:
        """Return whether this machine has the image. An `archive` of it is unpacked first."""
        if archive:
            unpacked = await in_thread(ImageStore().unpack, archive)
            await self.remove(archive)
            if unpacked != digest:
                raise BadInputError(f"The image {name} differs from the lock.")
        self._resources.images.digests[name] = digest
        return ImageStore().get(digest) is not None

    async def prove(self, proof: Proof) -> GateFault | None:
        return await gate_fault(self._resources, proof)

    async def prepare(self, settings: RunSettings, price_config: PriceConfig) -> None:
        channel, folder = self._channel, ResultsFolder(self._scratch / "results")
        folder.path.mkdir()
        prices = price_config.book(lambda price: channel.notify(RecordService.fix_price, price.model))
        pricer = CallPricer(prices, RemoteCallLog(channel))
        settings = await self._stack.enter_async_context(tunnelled(settings, channel))
        self._executor = await self._stack.enter_async_context(
            open_executor(self._loaded, self._resources, settings, pricer, folder, self._save)
        )

    async def refuse_changes(self, task: Task) -> None:
        await self._executor.refuse_changes(task)

    async def run(self, request: TrialRequest) -> TrialOutput:
        try:
            output = await self._executor.run(request)
            if _was_killed(output):  # a machine that shuts down may signal the agent before the worker
                await asyncio.sleep(_SHUTDOWN_SHOWS_WITHIN_S)
            return output
        finally:
            await run_uninterrupted(self._send_trial_folder(request.trial.id))

    async def derive_tree(self, tree: Path, earlier: Path, outdated: list[str]) -> None:
        """Begin a grind's next tree with what it shares with an earlier one."""

        def lay_out() -> None:
            shutil.copytree(earlier, tree, symlinks=True, copy_function=os.link)
            for name in outdated:
                remove(tree / name)

        await in_thread(lay_out)

    async def remove(self, path: Path) -> None:
        await in_thread(partial(remove, path))

    def _save(self, trial: Trial) -> None:
        self._channel.notify(RecordService.save, trial)

    async def _send_trial_folder(self, trial_id: str) -> None:
        folder = self._executor.folder.trial(trial_id).path
        if folder.exists() and not self._channel.closed.done():
            await send_once(self._channel, folder, self._scratch, trial_id)
        await self.remove(folder)


def is_installed(word: str) -> bool:
    """Return whether a program's name, or any file's full path, is found on this machine."""
    return os.path.isfile(word) if word.startswith("/") else shutil.which(word) is not None


def _was_killed(output: TrialOutput) -> bool:
    """Return whether an outside signal killed the agent or a gate."""
    gates = output.score.gates if output.score else []
    codes = {gate.exit_code for gate in gates if not gate.timed_out}
    if output.trial.ending == "exited":
        codes.add(output.trial.exit_code)
    return bool(codes & _KILLED)
