"""Writing a commit out as a task, and proving its gates as `paircost check` would."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from paircost.history import layout
from paircost.history.candidates import Candidate, Dropped, Reason
from paircost.history.commits import History
from paircost.history.dependencies import Dependencies
from paircost.history.installs import Installs, Trail
from paircost.history.project import Project
from paircost.history.stores import Stores
from paircost.plan.schema import Workload
from paircost.plan.tasks import load_tasks
from paircost.runner.preflight.gate_proof import GateFault, Proof, gate_fault
from paircost.trial.resources import TrialResources
from paircost.trial.workspace.snapshots import Snapshots
from paircost.util.file_trees import remove
from paircost.util.files import digest
from paircost.util.git import GitError
from paircost.util.threads import in_thread
from paircost.util.wording import join_truncated

BROKEN = (Reason.FAILS_AFTER, Reason.CANNOT_RUN)
_MOST_ROUNDS_OF_SKIPPING = 2  # some runners stop at the first part that fails
_LINES_KEPT = 40
_FAULTS = {
    "flaky": Reason.FLAKY,
    "passes_untouched": Reason.PASSES_BEFORE,
    "fails_solved": Reason.FAILS_AFTER,
    "cannot_start": Reason.CANNOT_RUN,
    "cannot_judge": Reason.CANNOT_RUN,
}


@dataclass
class CommitProver:
    """Turns candidates into proved tasks, any number at once."""

    folder: Path
    history: History
    installs: Installs
    stores: Stores
    test: str
    is_guess: bool  # then each commit gets a guess of its own, as projects change their runner
    workload_table: Callable[[str], dict[str, Any]]  # for a test command
    resources: TrialResources
    _files: dict[tuple[str, str], Path] = field(default_factory=dict)

    async def prove(self, candidate: Candidate) -> Candidate | Dropped:
        """Return the candidate with the install that proved it, or why it is dropped."""
        commit, own, trail = candidate.commit, self.folder / layout.TASKS / candidate.id, Trail()
        reason = Reason.CANNOT_RUN
        try:
            guess = (await in_thread(Project.at, self.history, commit.id)).test_command if self.is_guess else None
            candidate = replace(candidate, test=guess or self.test)
            trail.advice += await self.stores.fetch_for(commit)
            async for dependencies in self.installs.choices(commit, trail):
                tried = await self._try_skipping(
                    replace(candidate, install=dependencies.folder.name), dependencies, own
                )
                if isinstance(tried, Candidate):
                    self.installs.served(dependencies)
                    await in_thread(lambda: layout.share_files(own / "fixture", self._files))
                    return tried
                reason, trail.output = tried
                if reason not in (*BROKEN, Reason.INSTALLED):
                    return Dropped(commit, reason, _shortened(trail.output) if reason is Reason.FLAKY else "")
            if empty := await in_thread(lambda: self.history.empty_submodules(commit.id)):
                trail.advice.append(f"The repository lacks this commit's version of {join_truncated(empty)}.")
        except GitError as error:
            reason, trail.output = Reason.UNREADABLE, f"If this is a partial clone, use a full one. {error}"
        return Dropped(commit, reason, "\n".join([_shortened(trail.output), *dict.fromkeys(trail.advice)]))

    def remove_all_but(self, proved: Sequence[Candidate]) -> None:
        """Remove the tasks that were cut short or not needed, and the installs that no task uses."""
        for unused in {*(self.folder / layout.TASKS).iterdir()} - {self.folder / layout.TASKS / e.id for e in proved}:
            remove(unused)
        self.installs.remove_all_but({candidate.install for candidate in proved})
        if not (self.installs.folders or self.stores.folders):
            remove(self.folder / layout.DEPENDENCIES)

    async def _try_skipping(
        self, candidate: Candidate, dependencies: Dependencies, own: Path
    ) -> Candidate | tuple[Reason, str]:
        """Try a candidate, and again without the tests that its own change fails. Return it, or its first fault."""
        faults = []
        while fault := await self._try(candidate, dependencies, own):
            await in_thread(lambda: remove(own))
            faults.append(fault)
            can_skip = fault[0] is Reason.FAILS_AFTER and len(faults) <= _MOST_ROUNDS_OF_SKIPPING
            skipped = candidate.skipped.and_those_in(fault[1], candidate.test) if can_skip else None
            if skipped is None or skipped.cover_all_new(candidate.split.tests):
                return faults[0]
            candidate = replace(candidate, skipped=skipped)
        return candidate

    async def _try(self, candidate: Candidate, dependencies: Dependencies, own: Path) -> tuple[Reason, str] | None:
        for lookalike in (*dependencies.lookalikes, *self.stores.lookalikes):
            if await in_thread(lookalike.holds, candidate.split.code):
                return Reason.INSTALLED, f"An agent could read the fix in {lookalike.path.relative_to(self.folder)}."
        await in_thread(lambda: layout.write_task(own, self.history, candidate, dependencies))
        if (fault := await self._fault(candidate)) is None:
            return None
        reason = _FAULTS[fault.kind]
        return reason, (reason is not Reason.CANNOT_RUN and fault.output) or fault.message

    async def _fault(self, candidate: Candidate) -> GateFault | None:
        """Return what `paircost check` would find wrong with the gates, given a table of this one row."""
        (inputs := self.resources.scratch / f"inputs-{candidate.id}").mkdir()
        try:
            layout.write_table(table := inputs / layout.TABLE, list(candidate.row), [candidate.row])
            workload = Workload.model_validate(self.workload_table(candidate.test) | {"tasks": str(table)})
            (task,) = load_tasks(layout.WORKLOAD, workload, self.folder, seed=0)
            digests = await in_thread(lambda: {path: digest(path) for path in (task.fixture, task.oracle) if path})
            resources = replace(self.resources, snapshots=Snapshots(inputs, digests))
            return await gate_fault(resources, Proof(task))
        finally:
            await in_thread(lambda: remove(inputs))


def _shortened(output: str) -> str:
    """Return how the gate ended, and the last lines that it printed."""
    first, *rest = [line[:300] for line in output.splitlines() if line.strip()] or [""]
    return "\n".join([first, *rest[-_LINES_KEPT:]])
