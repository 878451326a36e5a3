"""What a tree must pass to be committed: the task's gates, the plan's check, and the gates of banked work at risk."""

import secrets
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from paircost.plan.schema import TREE_CHECK
from paircost.plan.tasks import Task
from paircost.record.folder import TrialFolder
from paircost.record.rows import Draft, Score
from paircost.runner.grind.bank import Bank
from paircost.runner.grind.trees import Tree
from paircost.runner.session import Session
from paircost.trial.gates import last_words, run_gates
from paircost.trial.threads import in_thread

_LATEST_WITH_NO_CHECK = 10  # of a file's banked tasks; all of them would take time with the square of the pool


class Judge:
    def __init__(self, session: Session, bank: Bank, tasks: Mapping[str, Task]) -> None:
        self._session = session
        self._bank = bank
        self._tasks = tasks
        self._banked_in: defaultdict[str, list[Draft]] = defaultdict(list)  # by the paths that they changed
        self._last_banked: list[Draft] = []

    def remember(self, banked: Draft) -> None:
        if banked.task in self._tasks:
            self._last_banked = [banked]
            for path in banked.paths:
                self._banked_in[path].append(banked)

    async def score(
        self, task: Task, head: str, tree: Tree, folder: TrialFolder, trial_id: str, paths: list[str]
    ) -> Score:
        check = self._session.study.tree_check
        gates = task.gates | ({TREE_CHECK: check} if check and check not in task.gates.values() else {})
        score = await self._run(replace(task, gates=gates), tree, folder, trial_id)
        if not score.success:
            return score
        # A change to the fixture has no gates of its own, and the last task's may judge the whole tree.
        stand_in = self._last_banked if paths and not task.gates else []
        at_risk = await in_thread(partial(self._at_risk, head, tree.state, paths))
        for draft in {draft.task: draft for draft in (*stand_in, *at_risk)}.values():
            other, kept = self._tasks[draft.task], self._session.folder.trial(draft.trial_id)
            if (other.gates, other.oracle) == (task.gates, task.oracle):
                continue
            again = await self._run(other, tree, kept, trial_id)
            if not again.success:
                note = f"it breaks {draft.task}, which is banked. {last_words(kept, again)}"
                score.gates.append(
                    again.gates[-1].model_copy(update={"name": TREE_CHECK, "note": note, "distance": None})
                )
                score.success = again.success
                break
        return score

    def _at_risk(self, head: str, tree: str, paths: list[str]) -> list[Draft]:
        """A check need not notice that finished work is gone, so the tasks whose lines change are always asked."""
        latest = 1 if self._session.study.tree_check else _LATEST_WITH_NO_CHECK
        found: list[Draft] = []
        for path in paths:
            banked = self._banked_in.get(path, [])
            overwritten = self._bank.commits_overwritten(head, tree, path) if len(banked) > latest else set()
            found += [*banked[-latest:], *(draft for draft in banked if draft.commit in overwritten)]
        return found

    async def _run(self, task: Task, tree: Tree, folder: TrialFolder, trial_id: str) -> Score:
        bench = self._session.bench
        if not task.gates:
            return Score(trial_id=trial_id, success=True, gates=[])
        async with bench.workspace(secrets.token_hex(8), task, tree.path) as workspace:
            return await run_gates(bench, task, workspace, folder, trial_id)
