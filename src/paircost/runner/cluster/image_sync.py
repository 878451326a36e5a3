"""Getting an image to a worker. A build is not repeatable, so the worker gets this machine's, and needs no builder."""

import asyncio
from contextlib import ExitStack
from pathlib import Path

from paircost.images.builder import find_builder
from paircost.images.store import ImageStore
from paircost.plan.tasks import Task
from paircost.runner.cluster.file_transfer import send_once
from paircost.runner.cluster.rpc import RpcChannel
from paircost.runner.cluster.worker_service import WorkerService
from paircost.runner.state import RunState
from paircost.util.threads import in_thread


class ImageSync:
    """Sends each image to one worker when a task first needs it, unless the worker's cache has it."""

    def __init__(self, channel: RpcChannel, place: Path, run_state: RunState) -> None:
        self._channel, self._place, self._run_state = channel, place, run_state
        self._on_worker: set[str] = set()
        self._sending = asyncio.Lock()

    async def provide(self, task: Task) -> None:
        if task.image is None or task.image.name in self._on_worker:
            return
        name, digest = task.image.name, self._run_state.lock.images[task.image.name]
        async with self._sending:
            if not await self._channel.call(WorkerService.use_image, name, digest, None):
                store = ImageStore()
                with ExitStack() as stack:
                    exported = store.exported(find_builder(), store.builder_id(digest))
                    archive = await in_thread(stack.enter_context, exported)
                    await send_once(self._channel, archive, self._run_state.resources.scratch, self._place)
                await self._channel.call(WorkerService.use_image, name, digest, self._place)
            self._on_worker.add(name)
