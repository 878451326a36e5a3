"""Handing a rung the best draft so far, with the gate's output."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import replace

from paircost.plan.tasks import Task
from paircost.record.folder import TrialFolder
from paircost.record.rows import Draft
from paircost.runner.grind.bank import Bank
from paircost.trial.gates import last_words
from paircost.trial.workspace import Workspace

_OUTPUT_IN_PROMPT = 2_000
_OUTPUT_IN_FILE = 1_000_000


def with_draft(
    task: Task, draft: Draft, kept: TrialFolder, bank: Bank, head: str
) -> tuple[Task, Callable[[Workspace], Mapping[str, str]]]:
    """The task with its prompt extended, and a function that lays the draft into a workspace made from `head`."""
    merged = bank.patched(head, kept.patch)

    def lay_out(workspace: Workspace) -> dict[str, str]:
        if merged:
            bank.update_folder(workspace.work, head, merged)
        patch, output = workspace.root / "draft.patch", workspace.root / "gate-output.txt"
        shutil.copyfile(kept.patch, patch)
        output.write_text(last_words(kept, draft.score, _OUTPUT_IN_FILE), encoding="utf-8")
        return {"PAIRCOST_DRAFT": str(patch), "PAIRCOST_GATE_OUTPUT": str(output)}

    where = "is already applied to the files" if merged else "no longer applies to the files"
    note = f"An earlier attempt {where}. Its patch is in the file $PAIRCOST_DRAFT."
    if not draft.score.success:
        said = last_words(kept, draft.score, _OUTPUT_IN_PROMPT).replace("\0", "")
        note += f" It was not accepted; the file $PAIRCOST_GATE_OUTPUT has more than this:\n{said}"
    return replace(task, prompts=[f"{task.prompts[0]}\n\n{note}", *task.prompts[1:]]), lay_out
