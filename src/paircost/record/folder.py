"""The layout of a results folder."""

import fcntl
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from paircost.errors import BadInputError
from paircost.record.rows import Start
from paircost.record.store import Store

LARGEST_ORIGINAL_BYTES = 500_000


@dataclass(frozen=True)
class TrialFolder:
    """The paths of the files that one trial leaves."""

    path: Path

    def stdout(self, turn: int) -> Path:
        """Return what the agent printed for the task's prompt (turn 1) or for a follow-up."""
        return self.path / ("stdout.txt" if turn == 1 else f"stdout-{turn}.txt")

    def stdin(self, turn: int) -> Path:
        return self.path / ("stdin.txt" if turn == 1 else f"stdin-{turn}.txt")

    @property
    def stderr(self) -> Path:
        return self.path / "stderr.txt"

    @property
    def answer(self) -> Path:
        return self.path / "answer.txt"

    @property
    def transcript(self) -> Path:
        return self.path / "transcript.jsonl"

    @property
    def changed_files(self) -> Path:
        return self.path / "changes"

    @property
    def change_list(self) -> Path:
        return self.path / "changes.json"

    @property
    def originals(self) -> Path:
        """The text that modified files had before, by their paths."""
        return self.path / "originals.json"

    @property
    def patch(self) -> Path:
        """In a grind, the delivered changes."""
        return self.path / "draft.patch"

    def gate_output(self, score_id: str, gate: str, stream: str) -> Path:
        return self.path / f"gate-{gate}-{score_id}.{stream}.txt"


@dataclass(frozen=True)
class ResultsFolder:
    """The paths in a run's or a grind's results folder."""

    path: Path

    @property
    def record(self) -> Path:
        return self.path / "record.sqlite"

    @property
    def result_document(self) -> Path:
        return self.path / "result.md"

    @property
    def log(self) -> Path:
        return self.path / "paircost.log"

    @property
    def bank(self) -> Path:
        return self.path / "bank.git"

    @property
    def backlog(self) -> Path:
        return self.path / "backlog.csv"

    def starting_part(self, digest: str) -> Path:
        """Return the text behind a fingerprint."""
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
        if self.holds_other_database() or (self.bank.exists() and not self.record.exists()):
            foreign = self.record if self.record.exists() else self.bank
            raise BadInputError(
                f"{foreign} is not part of a paircost record. Move it, or choose another folder with --out."
            )
        self.path.mkdir(parents=True, exist_ok=True)
        with (self.path / "runner.lock").open("a") as claim:
            try:
                fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise BadInputError(f"Another paircost is running in {self.path}. Wait for it, or stop it.") from None
            with Store(self.record, writable=True) as store:
                yield store

    def holds_other_database(self) -> bool:
        """Return whether a database of the user's has the record's name. The store explains any other such file."""
        if self.record.is_file():
            uri = f"{self.record.resolve().as_uri()}?immutable=1&mode=ro"
            with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as db:
                tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
                return bool(tables) and Start.table not in tables
        return False
