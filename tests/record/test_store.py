import shutil
import sqlite3
import threading
from contextlib import closing

import pytest

from paircost.errors import BadInputError
from paircost.record import store as store_module
from paircost.record.folder import ResultsFolder
from paircost.record.recording import open_recording, recording_of, requests_ok
from paircost.record.rows import Attempt, Call, CallState, Score, Start, Trial
from paircost.record.store import Store

START = Start(version="0", rehearsal=False, lock_hash="h", lock={}, pairs_before=0)


def test_a_row_comes_back_as_it_was_last_saved_in_its_first_place(tmp_path):
    first = Trial(attempt_id="a", arm="x", position=0, withheld_files=["not-utf8-\udcff"], duration_s=0.1 + 0.2)
    second = Trial(attempt_id="a", arm="y", position=1)
    with Store(tmp_path / "record", writable=True) as store:
        store.save(first)
        store.save(second)
        first.exit_code = 3
        store.save(first)
        assert list(store.rows(Trial)) == [first, second]
        assert list(store.rows(Trial, attempt_id="a", arm="y")) == [second]


def test_the_log_is_moved_into_the_file_by_another_thread(tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "_SAVES_BETWEEN_CHECKPOINTS", 10)
    before = set(threading.enumerate())
    with Store(tmp_path / "record", writable=True) as store:
        for _ in range(10):
            store.save(Call(trial_id="t"))
        for thread in set(threading.enumerate()) - before:
            thread.join()
        shutil.copy(tmp_path / "record", tmp_path / "without-its-log")
    with Store(tmp_path / "without-its-log") as copy:
        assert len(list(copy.rows(Call))) == 10


def test_a_column_that_an_older_record_lacks_takes_its_default(tmp_path):
    with Store(tmp_path / "record", writable=True) as store:
        store.save(Trial(attempt_id="a", arm="x", position=0, denied_tools=["Bash"]))
    with closing(sqlite3.connect(tmp_path / "record")) as db:
        db.execute("ALTER TABLE trials DROP COLUMN denied_tools")
    with Store(tmp_path / "record") as store:
        assert [trial.denied_tools for trial in store.rows(Trial)] == [[]]


def test_interleaved_trials_get_their_own_calls_and_scores_from_disk_and_from_memory(tmp_path):
    attempts = [Attempt(start_id=START.id, workload="w", task="w", pair=pair) for pair in (1, 2)]
    trials = [Trial(attempt_id=attempt.id, arm="x", position=0) for attempt in reversed(attempts)]
    calls = [Call(trial_id=trial.id) for trial in trials * 2]
    scores = [Score(trial_id=trials[1].id, success=success, gates=[]) for success in (False, None, True)]
    with (folder := ResultsFolder(tmp_path)).claim() as store:
        for row in (START, *attempts, *trials, *calls, *scores):
            store.save(row)
        with open_recording(folder) as recording:
            store.save(Call(trial_id=trials[0].id, id="after the reading began"))
            one, other = recording.each_trial()
    assert (one.attempt, one.calls, one.score) == (attempts[1], calls[::2], None)
    assert (other.calls, other.first_score, other.score) == (calls[1::2], scores[0], scores[2])
    with Store(folder.record) as store:
        assert recording_of(store).trials[1] == other


def test_a_trial_without_its_attempt_is_named_as_damage(tmp_path):
    with (folder := ResultsFolder(tmp_path)).claim() as store:
        store.save(START)
        store.save(Trial(attempt_id="gone", arm="x", position=0))
    with pytest.raises(BadInputError, match=r"damaged.*gone"), open_recording(folder) as recording:
        list(recording.each_trial())


def test_a_free_request_is_neither_ok_nor_failed():
    states = (CallState.COMPLETE, CallState.FREE, CallState.REJECTED, CallState.COMPLETE)
    assert requests_ok(Call(trial_id="t", state=state) for state in states) == (2, 3)
