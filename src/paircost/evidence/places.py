"""Where in a bundle something is wrong."""

from collections import defaultdict
from functools import cached_property

from paircost.plan.lock import Lock
from paircost.record.recording import RecordedTrial
from paircost.record.rows import Attempt, Row
from paircost.sources.bundle.layout import ROW_FILES
from paircost.sources.bundle.read import Bundle


class Places:
    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle

    def lock(self, attempt: Attempt) -> Lock:
        """The version of the plan that the attempt ran under."""
        return self.bundle.lock_of_start[attempt.start_id]

    @cached_property
    def trials_of(self) -> defaultdict[str, list[RecordedTrial]]:
        by_attempt = defaultdict(list)
        for recorded in self.bundle.recording.trials:
            by_attempt[recorded.attempt.id].append(recorded)
        return by_attempt

    def of_attempt(self, attempt: Attempt) -> str:
        return f"{self.line(attempt)} ({_attempt_name(attempt)})"

    def of_trial(self, recorded: RecordedTrial, row: Row | None = None) -> str:
        """`row` is a call or a score of the trial."""
        return f"{self.line(row or recorded.trial)} ({_attempt_name(recorded.attempt)}, arm {recorded.trial.arm})"

    def line(self, row: Row) -> str:
        return f"{ROW_FILES[type(row)].name} line {self._lines[id(row)]}"

    @cached_property
    def _lines(self) -> dict[int, int]:
        return {id(row): line for rows in self.bundle.tables.values() for line, row in enumerate(rows, 1)}


def _attempt_name(attempt: Attempt) -> str:
    pair = "the smoke run" if attempt.role == "smoke" else f"{attempt.workload} pair {attempt.pair}"
    return pair if attempt.number == 1 else f"{pair}, attempt {attempt.number}"
