"""Turning a finished try into a draft, and banking it, one at a time, if it also passes on the current tree."""

import asyncio
import json
import secrets
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from paircost.errors import BadInputError, CheckFailedError
from paircost.plan.schema import TREE_CHECK
from paircost.plan.tasks import Task
from paircost.record.folder import TrialFolder
from paircost.record.rows import Draft, Outcome, Score, Trial
from paircost.runner.grind.bank import Bank
from paircost.runner.grind.trees import Tree
from paircost.runner.session import Session
from paircost.trial.delivery import delivery
from paircost.trial.gates import last_words, run_gates
from paircost.trial.processes import in_thread, to_the_end


class Banker:
    def __init__(self, session: Session, bank: Bank, tasks: Mapping[str, Task], current: Tree, rehearsal: bool) -> None:
        self.bank = bank
        self.current = current
        self._session = session
        self._tasks = tasks
        self._mark = "[rehearsal] " if rehearsal else ""
        self._turn = asyncio.Lock()
        self._banked_in: defaultdict[str, list[Draft]] = defaultdict(list)  # by the paths that they changed

    def remember(self, draft: Draft) -> None:
        for path in draft.paths if draft.outcome == "banked" else ():
            self._banked_in[path].append(draft)

    async def settle(self, task: Task, trial: Trial, score: Score, base: str) -> Draft:
        folder = self._session.folder.trial(trial.id)
        async with self.current.held() as rules:
            await in_thread(partial(self._write_patch, task, folder, base, rules))
        draft = Draft(trial_id=trial.id, task=task.id, arm=trial.arm, outcome=_outcome(score), score=score)
        if not score.success:
            self._session.store.save(draft)
            return draft
        async with self._turn:
            await self._bank(task, draft, folder)
        return draft

    async def take_in_fixture(self, fixture_tree: str) -> None:
        """Merge what has changed in the user's fixture, such as the files of new tasks, and prove the tree."""
        bank, folder = self.bank, TrialFolder(self._session.bench.scratch / "fixture-check")
        folder.path.mkdir()
        folder.answer.touch()
        bank.write_patch(bank.fixture_as_last_seen, fixture_tree, folder.patch)
        merged = bank.merged(self.current.state, folder.patch)
        if merged is None:
            raise BadInputError(
                "The fixture's changes conflict with banked work. Merge the bank's branch into it first."
            )
        candidate = await self.current.derive(bank, merged, self._session.bench.scratch)
        paths = bank.changed_paths(self.current.state, merged)
        task = replace(next(iter(self._tasks.values())), gates={})
        score = await self._judge(task, candidate, folder, "fixture", paths)
        if not score.success:
            raise CheckFailedError(
                f"The tree fails its check before any draft, so nothing could be banked. {last_words(folder, score)}"
            )
        commit = (
            bank.commit(merged, self.current.state, "Take in the fixture's changes\n") if paths else self.current.state
        )
        await self._adopt(candidate, commit, fixture_tree)

    def _write_patch(self, task: Task, folder: TrialFolder, base: str, rules: Tree) -> None:
        paths = filter(delivery(task), json.loads(folder.change_list.read_bytes()))
        self.bank.write_patch(base, self.bank.tree_with(base, folder.changed_files, paths, rules.path), folder.patch)

    async def _bank(self, task: Task, draft: Draft, folder: TrialFolder) -> None:
        bank, head, store = self.bank, self.current.state, self._session.store
        draft.at_banking = True
        merged = await in_thread(partial(bank.merged, head, folder.patch))
        if merged is None:
            draft.outcome = "conflict"
            store.save(draft)
            return
        draft.paths = await in_thread(partial(bank.changed_paths, head, merged))
        candidate = await self.current.derive(bank, merged, self._session.bench.scratch)
        draft.score = await self._judge(task, candidate, folder, draft.trial_id, draft.paths)
        draft.outcome = _outcome(draft.score)
        if not draft.score.success:
            store.save(draft)
            await candidate.release()
            return
        message = f"{self._mark}Bank {' '.join(task.id.split())}\n\nArm: {draft.arm}\nTrial: {draft.trial_id}\n"
        draft.commit = await in_thread(partial(bank.commit, merged, head, message))
        store.save(draft)
        self.remember(draft)
        await to_the_end(self._adopt(candidate, draft.commit))

    async def _adopt(self, candidate: Tree, commit: str, fixture_tree: str | None = None) -> None:
        def move() -> None:
            self.bank.advance(commit, fixture_tree)
            self.bank.bring_history(candidate.path)

        await in_thread(move)
        candidate.state = commit
        previous, self.current = self.current, candidate
        await previous.release()

    async def _judge(self, task: Task, tree: Tree, folder: TrialFolder, trial_id: str, paths: list[str]) -> Score:
        """The task's gates, then the plan's check. With no check, the gates of banked work in the same files."""
        check = self._session.study.tree_check
        score = await self._run(
            replace(task, gates=task.gates | ({TREE_CHECK: check} if check else {})), tree, folder, trial_id
        )
        earlier = {draft.task: draft for path in paths for draft in self._banked_in[path] if draft.task in self._tasks}
        for draft in earlier.values() if check is None else ():
            other = self._tasks[draft.task]
            if score.success and (other.gates, other.oracle) != (task.gates, task.oracle):
                kept = self._session.folder.trial(draft.trial_id)
                again = await self._run(other, tree, kept, trial_id)
                if not again.success:
                    note = f"it breaks {draft.task}, which is banked. {last_words(kept, again)}"
                    score.gates.append(
                        again.gates[-1].model_copy(update={"name": TREE_CHECK, "note": note, "distance": None})
                    )
                    score.success = again.success
        return score

    async def _run(self, task: Task, tree: Tree, folder: TrialFolder, trial_id: str) -> Score:
        bench = self._session.bench
        workspace = await in_thread(partial(bench.new_workspace, secrets.token_hex(8), task, tree.path))
        try:
            return await run_gates(bench, task, workspace, folder, trial_id)
        finally:
            await in_thread(workspace.discard)


def _outcome(score: Score) -> Outcome:
    return "unscored" if score.success is None else "banked" if score.success else "failed"
