"""Getting the plan's files to one worker, each when it is first needed."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from functools import lru_cache
from pathlib import Path
from stat import S_ISDIR

from paircost.plan.tasks import Task
from paircost.runner.cluster.file_transfer import pack, send, send_once
from paircost.runner.cluster.image_sync import ImageSync
from paircost.runner.cluster.path_mirror import PathMirror
from paircost.runner.cluster.rpc import RpcChannel
from paircost.runner.cluster.worker_service import WorkerService
from paircost.runner.state import RunState
from paircost.util.files import walk
from paircost.util.threads import in_thread


class ArchiveCache:
    """Packs each locked file or folder once, for all workers. A fixture goes without its other branches."""

    def __init__(self, run_state: RunState) -> None:
        self.run_state = run_state
        self._packed: dict[Path, Path] = {}
        self._packing = asyncio.Lock()

    async def archive_of(self, path: Path) -> Path:
        async with self._packing:
            if path not in self._packed:
                resources = self.run_state.resources
                snapshot = await in_thread(resources.snapshots.of, path)
                self._packed[path] = await pack(snapshot, resources.scratch)
        return self._packed[path]


class FileSync:
    """Sends files and a grind's trees to one worker, and remembers which it has."""

    def __init__(self, channel: RpcChannel, mirror: PathMirror, archives: ArchiveCache) -> None:
        self._channel = channel
        self._mirror = mirror
        self._archives = archives
        self._scratch = archives.run_state.resources.scratch
        self._on_worker: set[Path] = set()
        self._users: Counter[Path] = Counter()  # of each of a grind's trees that the worker has
        self._latest_tree: Path | None = None
        self._latest_signatures: dict[str, tuple[int, ...]] = {}
        self._sending = asyncio.Lock()
        self._images = ImageSync(channel, mirror.root / "image.tar", archives.run_state)

    async def provide_environment(self, task: Task) -> None:
        """Send a task's image. A Harbor task's solution goes too, since it can run only beside its tests."""
        await self._images.provide(task)
        if task.harbor and isinstance(task.solution, Path):
            await self.provide([task.solution])

    async def provide(self, paths: Iterable[Path | None], installed: Iterable[Path] = ()) -> None:
        """Send the paths that the worker lacks, and have it check them and the `installed` ones against the lock."""
        sent = [path for path in dict.fromkeys(paths) if path and path not in self._on_worker]
        places = {path: self._mirror.of(path) for path in sent}
        places |= {path: path for path in installed if path not in self._on_worker}
        if not places:
            return
        async with self._sending:
            if places := {path: place for path, place in places.items() if path not in self._on_worker}:
                for path in sorted(places.keys() & sent):  # a folder before a script that it holds
                    await send(self._channel, await self._archives.archive_of(path), places[path])
                locked, shown = self._archives.run_state.lock.files, self._archives.run_state.loaded.shown
                digests = {place: locked[shown(path)] for path, place in places.items()}
                await self._channel.call(WorkerService.verify_files, digests)
                self._on_worker.update(places)

    @asynccontextmanager
    async def temporary_copy(self, folder: Path) -> AsyncIterator[None]:
        await send_once(self._channel, folder, self._scratch, self._mirror.of(folder))
        yield
        await self._channel.call(WorkerService.remove, self._mirror.of(folder))

    @asynccontextmanager
    async def tree(self, tree: Path) -> AsyncIterator[None]:
        async with self._sending:
            if tree not in self._users:
                await self._send_tree(tree)
            self._users[tree] += 1
            for unused in [each for each, users in self._users.items() if not users and each != self._latest_tree]:
                del self._users[unused]
                await self._channel.call(WorkerService.remove, self._mirror.of(unused))
        try:
            yield
        finally:
            self._users[tree] -= 1

    async def _send_tree(self, tree: Path) -> None:
        """Send what differs from the last tree. The worker hard-links all other files."""
        now, place = await in_thread(_signatures, tree), self._mirror.of(tree)
        before = self._latest_signatures
        if self._latest_tree:
            outdated = [name for name, signature in before.items() if now.get(name) != signature]
            await self._channel.call(WorkerService.derive_tree, place, self._mirror.of(self._latest_tree), outdated)
        fresh = [name for name, signature in now.items() if before.get(name) != signature]
        await send_once(self._channel, tree, self._scratch, place, fresh)
        self._latest_tree, self._latest_signatures = tree, now


@lru_cache(maxsize=2)
def _signatures(tree: Path) -> dict[str, tuple[int, ...]]:
    return {
        name: () if S_ISDIR(status.st_mode) else (status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns)
        for name, status in walk(tree)
    }
