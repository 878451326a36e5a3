"""Turning a finished try into a draft, and banking it, one at a time, if it also passes on the current tree."""

import asyncio
import json
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from functools import partial

from paircost.errors import CheckFailedError, some
from paircost.plan.tasks import Task
from paircost.record.folder import TrialFolder
from paircost.record.rows import Draft, Outcome, Score, Trial
from paircost.runner.grind.bank import Bank, Intake
from paircost.runner.grind.judge import Judge
from paircost.runner.grind.trees import Tree
from paircost.runner.session import Session
from paircost.trial.delivery import delivery
from paircost.trial.gates import last_words
from paircost.trial.threads import in_thread, to_the_end


class Banker:
    def __init__(self, session: Session, bank: Bank, tasks: Mapping[str, Task], current: Tree, rehearsal: bool) -> None:
        self.bank = bank
        self.current = current
        self.turn = asyncio.Lock()  # whoever holds it is alone in changing the tree
        self.judge = Judge(session, bank, tasks)
        self._session = session
        self._tasks = tasks
        self._mark = "[rehearsal] " if rehearsal else ""

    async def settle(
        self, task: Task, trial: Trial, score: Score, base: str, turn: AbstractAsyncContextManager[None]
    ) -> Draft:
        folder = self._session.folder.trial(trial.id)
        async with self.current.held() as rules:
            tree, left_out = await in_thread(partial(self._write_patch, task, folder, base, rules))
        draft = Draft(trial_id=trial.id, task=task.id, arm=trial.arm, outcome=_outcome(score), score=score)
        if score.success:
            async with turn:
                await self._bank(task, draft, tree if self.current.state == base else None)
        if left_out and draft.at_banking and draft.outcome == "failed":
            _explain_left_out(draft, left_out, nothing_else=not folder.patch.stat().st_size)
        if draft.outcome != "banked":
            self._session.store.save(draft)
        return draft

    async def bank_again(self, task: Task, earlier: Draft) -> Draft:
        """Offer an old draft to today's tree and gates. It goes on record only if it is banked."""
        draft = Draft(trial_id=earlier.trial_id, task=task.id, arm=earlier.arm, outcome="failed", score=earlier.score)
        async with self.turn:
            await self._bank(task, draft, None)
        return draft

    async def take_in_fixture(self, intake: Intake) -> None:
        """Prove the tree with what has changed in the user's fixture, such as the files of new tasks."""
        bank, head = self.bank, self.current.state
        folder = TrialFolder(self._session.bench.scratch / "fixture-check")
        folder.path.mkdir()
        folder.answer.touch()
        candidate = await self.current.derive(bank, intake.merged)
        paths = bank.changed_paths(head, intake.merged)
        task = replace(next(iter(self._tasks.values())), gates={})
        score = await self.judge.score(task, head, candidate, folder, "fixture", paths)
        if not score.success and any(other.oracle != task.oracle for other in self._tasks.values()):
            # One task's own hidden tests are meant to fail until it is done.
            score = await self.judge.score(replace(task, oracle=None), head, candidate, folder, "fixture", paths)
        if not score.success:
            raise CheckFailedError(
                f"The tree fails its check before any draft, so nothing could be banked. {last_words(folder, score)}"
            )
        commit = bank.commit(intake.merged, head, f"{self._mark}Take in the fixture's changes\n") if paths else head
        await to_the_end(self._adopt(candidate, commit, intake.fixture))

    def _write_patch(self, task: Task, folder: TrialFolder, base: str, rules: Tree) -> tuple[str, list[str]]:
        paths = filter(delivery(task), json.loads(folder.change_list.read_bytes()))
        tree, left_out = self.bank.tree_with(base, folder.changed_files, paths, rules.path)
        self.bank.write_patch(base, tree, folder.patch)
        return tree, left_out

    async def _bank(self, task: Task, draft: Draft, merged: str | None) -> None:
        bank, head, folder = self.bank, self.current.state, self._session.folder.trial(draft.trial_id)
        draft.at_banking = True
        merged = merged or await in_thread(partial(bank.patched, head, folder.patch))
        if merged is None:
            draft.outcome = "conflict"
            return
        draft.paths = await in_thread(partial(bank.changed_paths, head, merged))
        candidate = await self.current.derive(bank, merged)
        draft.score = await self.judge.score(task, head, candidate, folder, draft.trial_id, draft.paths)
        draft.outcome = _outcome(draft.score)
        if not draft.score.success:
            await candidate.release()
            return
        message = f"{self._mark}Bank {' '.join(task.id.split())}\n\nArm: {draft.arm}\nTrial: {draft.trial_id}\n"
        draft.commit = await in_thread(partial(bank.commit, merged, head, message))
        self._session.store.save(draft)
        self.judge.remember(draft)
        await to_the_end(self._adopt(candidate, draft.commit))

    async def _adopt(self, candidate: Tree, commit: str, fixture: str | None = None) -> None:
        def move() -> None:
            self.bank.advance(commit, fixture)
            self.bank.bring_history(candidate.path)

        await in_thread(move)
        candidate.state = commit
        previous, self.current = self.current, candidate
        await previous.release()


def _outcome(score: Score) -> Outcome:
    return "unscored" if score.success is None else "banked" if score.success else "failed"


def _explain_left_out(draft: Draft, files: list[str], *, nothing_else: bool) -> None:
    gate = draft.score.gates[-1]
    gate.note = f"{gate.note or f'exit {gate.exit_code}'}, without what is ignored or in a submodule: {some(files)}"
    if nothing_else:  # the task asks for what cannot be committed, and a dearer model would do the same
        draft.outcome = "unscored"
