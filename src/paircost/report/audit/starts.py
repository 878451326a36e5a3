"""Trials of one arm and task that did not start from the same first request."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import zip_longest

from paircost.analysis.splits import share_of_variance
from paircost.record.folder import ResultsFolder
from paircost.record.recording import RecordedTrial, Recording
from paircost.report.model import Finding, Report

_PART_NAMES = {"system": "system prompt", "tools": "tools", "context": "injected context"}
_SHOWN_BEFORE, _SHOWN_AFTER = 30, 50


def add_split_starts(report: Report, recording: Recording) -> None:
    rows = report.data["split_starts"] = []
    for arm, trials in recording.counted_by_arm.items():
        by_workload = defaultdict(list)
        for each in trials:
            if each.trial.cost_usd is not None:
                by_workload[each.attempt.workload].append(each)
        for workload, group in by_workload.items():
            for part, name in _PART_NAMES.items():
                forms = _forms_in_most_split_task(group, part)
                if len(forms) < 2:
                    continue
                share = share_of_variance(
                    [each.attempt.task for each in group],
                    [each.trial.fingerprint.get(part, "") for each in group],
                    [float(each.trial.cost_usd or 0) for each in group],
                )
                rows.append(
                    {"workload": workload, "arm": arm, "part": part, "forms": len(forms), "variance_share": share}
                )
                goes_with = "" if share is None else f", which goes with {share:.0%} of the variance in its cost"
                message = f"{workload}: {arm} started with {len(forms)} forms of its {name}{goes_with}."
                report.findings.append(Finding("split_start", message + _first_difference(recording.folder, forms)))


def _forms_in_most_split_task(trials: Sequence[RecordedTrial], part: str) -> list[str]:
    """Digests, the commonest first. Different tasks are expected to start differently."""
    by_task: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for each in trials:
        if part in each.trial.fingerprint:
            by_task[each.attempt.task][each.trial.fingerprint[part]] += 1
    return [digest for digest, _number in max(by_task.values(), key=len, default=Counter()).most_common()]


def _first_difference(folder: ResultsFolder | None, forms: Sequence[str]) -> str:
    if folder is None:
        return ""
    files = [folder.starting_part(digest) for digest in forms[:2]]
    if not all(file.is_file() for file in files):
        return ""
    texts = (file.read_text(encoding="utf-8", errors="replace").split("\n") for file in files)
    lines = next((pair for pair in zip_longest(*texts, fillvalue="") if pair[0] != pair[1]), ("", ""))
    shared = next((place for place, (a, b) in enumerate(zip_longest(*lines)) if a != b), 0)
    one, other = (line[max(0, shared - _SHOWN_BEFORE) : shared + _SHOWN_AFTER] for line in lines)
    names = " and ".join(str(file.relative_to(folder.path)) for file in files)
    return f' Where one has "{one}", the other has "{other}". Compare {names}.'
