"""The `show` command."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from paircost.errors import BadInputError
from paircost.util.printable import printable
from paircost.util.wording import join_truncated


def show(
    results: Annotated[Path, typer.Argument(metavar="DIR", help="A results folder.")],
    trial: Annotated[str, typer.Argument(metavar="TRIAL", help="An id from `paircost trials`, or its start.")],
    full: Annotated[bool, typer.Option("--full", help="Cut no text, and print the system prompt and tools.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every text whole.")] = False,
) -> None:
    """Print one trial step by step, with each step's cost."""
    from paircost.record.folder import ResultsFolder
    from paircost.record.recording import open_recording
    from paircost.record.rows import Trial
    from paircost.report.documents.trial import trial_json
    from paircost.report.render.trial_text import trial_lines
    from paircost.sources.trial_steps import trial_steps

    folder = ResultsFolder(results)
    if not folder.record.is_file():
        raise BadInputError(
            f"{results} is not a results folder: it has no {folder.record.name}. Only those hold transcripts."
        )
    with open_recording(folder) as recording:
        ids = [row.id for row in recording.rows(Trial, id=trial)]
        ids = ids or [row.id for row in recording.rows(Trial) if row.id.startswith(trial)]
        if len(ids) != 1:
            problem = f"could be {join_truncated(ids, 4)}" if ids else f"is no trial of {results}"
            raise BadInputError(f"`{printable(trial)}` {problem}. `paircost trials` lists their ids.")
        (recorded,) = recording.each_trial(id=ids[0])
        steps = trial_steps(recorded, folder)
    if as_json:
        print(json.dumps(trial_json(recorded, steps, recording.rehearsal), indent=2))
    else:
        sys.stdout.writelines(
            f"{line}\n" for line in trial_lines(recorded, steps, rehearsal=recording.rehearsal, full=full)
        )
