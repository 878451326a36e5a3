"""Work that is known to be good, by which a worker shows that it has all that the gates need."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass

from paircost.errors import BadInputError
from paircost.plan.tasks import Task
from paircost.record.folder import TrialFolder
from paircost.runner.gate_proof import complaint_about
from paircost.runner.orders import Terms
from paircost.runner.session import Session
from paircost.trial.bench import Bench
from paircost.trial.solution import solved


@dataclass(frozen=True)
class Reference:
    workload: str
    task: Task
    folder: TrialFolder


async def references_for(session: Session, terms: Terms, note: Callable[[str], None]) -> list[Reference]:
    """Each workload's first task that has a solution, solved here. A rehearsal spends nothing, and needs none."""
    references = []
    for workload in () if terms.stage_url else terms.workloads:
        if task := next((task for task in session.study.tasks[workload] if task.solution), None):
            try:
                references.append(Reference(workload, task, await _good_work(session.bench, task)))
            except BadInputError as error:  # this machine need not have the tools
                note(f"The workers' gates cannot be tried for {workload}. {error}")
    return references


async def _good_work(bench: Bench, task: Task) -> TrialFolder:
    """It must pass after a move, as it will have to on a worker."""
    async with solved(bench, task) as (_workspace, folder, _changes):
        kept = TrialFolder(folder.path.rename(bench.scratch / f"reference-{secrets.token_hex(8)}"))
    if complaint := await complaint_about(bench, task, kept):
        raise BadInputError(f"Its solution does not pass here. {complaint}")
    return kept
