"""Work that is known to be good, by which a worker shows that it has all that the gates need."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass

from paircost.errors import BadInputError
from paircost.plan.tasks import Task
from paircost.record.folder import TrialFolder
from paircost.runner.orders import Terms
from paircost.runner.session import Session
from paircost.trial.solution import apply_solution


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
            folder = TrialFolder(session.bench.scratch / f"reference-{secrets.token_hex(8)}")
            try:
                async with session.bench.workspace(secrets.token_hex(8), task) as workspace:
                    await apply_solution(session.bench, task, workspace, folder)
            except BadInputError as error:  # this machine need not have the tools
                note(f"The workers' gates cannot be tried for {workload}. {error}")
            else:
                references.append(Reference(workload, task, folder))
    return references
