"""The layout of a results folder."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from paircost.errors import BadInputError
from paircost.record.rows import Start
from paircost.record.store import Store


@dataclass(frozen=True)
class TrialFolder:
    path: Path

    def stdout(self, turn: int) -> Path:
        """What the agent printed for the task's prompt (turn 1) or for a follow-up."""
        return self.path / ("stdout.txt" if turn == 1 else f"stdout-{turn}.txt")

    def stdin(self, turn: int) -> Path:
        return self.stdout(turn).with_name(self.stdout(turn).name.replace("stdout", "stdin"))

    @property
    def stderr(self) -> Path:
        return self.path / "stderr.txt"

    @property
    def answer(self) -> Path:
        return self.path / "answer.txt"

    @property
    def changed_files(self) -> Path:
        return self.path / "changes"

    @property
    def change_list(self) -> Path:
        return self.path / "changes.json"

    @property
    def patch(self) -> Path:
        """In a grind, the delivered changes."""
        return self.path / "draft.patch"

    def gate_output(self, score_id: str, gate: str, stream: str) -> Path:
        return self.path / f"gate-{gate}-{score_id}.{stream}.txt"


@dataclass(frozen=True)
class ResultsFolder:
    path: Path

    @property
    def record(self) -> Path:
        return self.path / "record.sqlite"

    @property
    def result_document(self) -> Path:
        return self.path / "result.md"

    @property
    def bank(self) -> Path:
        return self.path / "bank.git"

    @property
    def backlog(self) -> Path:
        return self.path / "backlog.csv"

    def starting_part(self, digest: str) -> Path:
        """The text behind a fingerprint."""
        return self.path / "starts" / f"{digest}.txt"

    def trial(self, trial_id: str) -> TrialFolder:
        return TrialFolder(self.path / "trials" / trial_id)

    @property
    def has_trials(self) -> bool:
        return (self.path / "trials").is_dir()

    def holds_grind(self) -> bool:
        if not self.record.is_file():
            return False
        with Store(self.record) as store:
            return any(start.ladder for start in islice(store.rows(Start), 1))

    @contextmanager
    def claim(self) -> Iterator[Store]:
        """Open the record for the one runner that may write it. The claim ends with the process."""
        self.path.mkdir(parents=True, exist_ok=True)
        with (self.path / "runner.lock").open("w") as claim:
            try:
                fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise BadInputError(f"Another paircost is running in {self.path}. Wait for it, or stop it.") from None
            with Store(self.record, writable=True) as store:
                yield store
