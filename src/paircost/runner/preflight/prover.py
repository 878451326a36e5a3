"""Proving the gates of a run or a grind before money is spent on them, without making a large pool wait."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from paircost.errors import BadInputError
from paircost.plan.loading import LoadedPlan
from paircost.plan.tasks import Task
from paircost.runner.preflight.gate_proof import GateFault, Proof
from paircost.runner.progress import Note
from paircost.util.jobs import for_each
from paircost.util.wording import bulleted

_log = logging.getLogger(__name__)
SECONDS_AT_THE_START = 10
_PROVED_TWICE = 20  # of each workload; its other tasks run the same commands
_MOST_FAULTS_SHOWN = 20

Prove = Callable[[Proof], Awaitable[GateFault | None]]


class Prover:
    """Proves each task's gates once. Tasks with the same fixture, oracle, gates and solution share a proof."""

    def __init__(self, loaded: LoadedPlan, prove: Prove, note: Note) -> None:
        self._loaded = loaded
        self._prove = prove
        self._note = note
        self._found: dict[int, GateFault | None] = {}
        self._under_way: dict[int, asyncio.Lock] = {}

    async def prove_at_start(self, waiting: Mapping[str, Sequence[Task]], tree: Path | None = None) -> None:
        """Prove each workload's first task, and then others for a few seconds. Raise if any has a fault."""
        deadline, faults = time.monotonic() + SECONDS_AT_THE_START, list[str]()

        def in_turn() -> Iterator[tuple[str, Task, int]]:
            distinct = ({task.id: task for task in tasks}.values() for tasks in waiting.values())
            for place, tasks in enumerate(zip_longest(*distinct)):
                for workload, task in zip(waiting, tasks, strict=True):
                    if place and (time.monotonic() > deadline or len(faults) > _MOST_FAULTS_SHOWN):
                        return
                    if task and _proof_key(task, tree) not in self._under_way:
                        self._under_way[_proof_key(task, tree)] = asyncio.Lock()
                        yield workload, task, 2 if place < _PROVED_TWICE else 1

        async def prove(job: tuple[str, Task, int]) -> None:
            workload, task, runs = job
            if fault := await self.fault(task, runs, tree):
                faults.append(describe_fault(self._loaded, workload, task, fault))

        if any(waiting.values()):
            self._note("Proving the gates.")
        await for_each(in_turn(), prove, self._loaded.plan.design.concurrency)
        if faults:
            raise BadInputError(bulleted("Not started, as the gates cannot be trusted:", faults, _MOST_FAULTS_SHOWN))

    async def fault(self, task: Task, runs: int = 1, tree: Path | None = None) -> GateFault | None:
        # A lock in format 1 registered no proof. It waits only for what can be mended without an amendment.
        registered = self._loaded.defaults_version > 1
        proof = Proof(task, runs, tree) if registered else Proof(replace(task, passes_untouched=True), 1, tree)
        key = _proof_key(task, tree)
        async with self._under_way.setdefault(key, asyncio.Lock()):
            if key not in self._found:
                fault = await self._prove(proof)
                self._found[key] = fault if registered or (fault and fault.kind == "cannot_start") else None
                _log.info("Proof of the gates of %s: %s", task.id, self._found[key] or "no fault")
        return self._found[key]


def describe_fault(loaded: LoadedPlan, workload: str, task: Task, fault: GateFault) -> str:
    place = workload if len(loaded.tasks[workload]) == 1 else f"{workload}, task {task.id}"
    return f"{place}: {fault.message}"


def _proof_key(task: Task, tree: Path | None) -> int:
    return hash(
        repr(
            (
                tree,
                task.image,
                task.fixture,
                task.oracle,
                task.gates,
                task.solution,
                task.deliver,
                task.passes_untouched,
            )
        )
    )
