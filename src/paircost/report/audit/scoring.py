"""Trials that were scored again, or by gates other than the plan's present ones."""

from paircost.record.recording import Recording
from paircost.report.figures import count
from paircost.report.model import Finding, Report


def add_scoring(report: Report, recording: Recording) -> None:
    scored = [(each, each.score) for each in recording.trials if each.counts and each.score]
    again = [
        each.first_score.success != score.success
        for each, score in scored
        if each.first_score and each.first_score.id != score.id
    ]
    if again:
        message = (
            f"{count(len(again), 'trial')} scored again from disk, and {sum(again):,} changed. The latest scores count."
        )
        report.findings.append(Finding("rescored", message))
    judges = {start.id: start.lock.get("judges", {}) for start in recording.starts}
    present = judges[recording.starts[-1].id]
    uses = {(each.attempt.workload, score.start_id) for each, score in scored if score.start_id in judges}
    for workload in sorted(
        {name for name, start in uses if name in present and judges[start].get(name) != present[name]}
    ):
        message = (
            f"{workload} has trials that were judged before its gates were amended. `paircost score` judges all alike."
        )
        report.findings.append(Finding("stale_scores", message))
