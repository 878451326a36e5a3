"""What agents did with their treatments, and what they were refused."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from paircost.errors import BadInputError, some
from paircost.record.recording import RecordedTrial, Recording
from paircost.report.blocks import Heading, Table
from paircost.report.figures import count
from paircost.report.model import Finding, Report

_CUT_SHORT = {"timeout": "timed out", "trial_cap": "reached `trial_cap_usd`"}


def add_conduct(report: Report, recording: Recording) -> None:
    rows = report.data["treatments"] = []
    for arm, trials in recording.counted_by_arm.items():
        for name in dict.fromkeys(name for each in trials for name in each.trial.treatment_uses):
            uses = [each.trial.treatment_uses.get(name, 0) for each in trials]
            used_in = sum(map(bool, uses))
            rows.append({"arm": arm, "treatment": name, "trials": len(uses), "used_in": used_in, "uses": sum(uses)})
            if not used_in:
                message = f"{name} was loaded in {arm}, and used in none of {count(len(uses), 'trial')}."
                report.findings.append(Finding("treatment_unused", message))
        report.findings += _findings(arm, trials)
    outcomes: defaultdict[str, set[bool | None]] = defaultdict(set)
    for each in recording.trials:
        if each.counts and each.score:
            outcomes[each.attempt.workload].add(each.score.success)
    if hopeless := [workload for workload, seen in outcomes.items() if True not in seen]:
        message = (
            f"No trial succeeded in {some(hopeless)}. Read a gate's output, and prove the gates with a `solution`."
        )
        report.findings.append(Finding("nothing_succeeded", message))
    if rows:
        cells = [[row["arm"], row["treatment"], f"{row['used_in']}/{row['trials']}", str(row["uses"])] for row in rows]
        report.sections += [
            Heading("Treatments"),
            Table(["Arm", "Treatment", "Trials that used it", "Calls"], cells, 2),
        ]
    if hosts := sorted({host for each in recording.trials for host in each.trial.refused_hosts}):
        plan = recording.starts[-1].lock["plan"]
        upstreams = [arm["upstream"] for arm in plan["arms"].values() if arm["upstream"]]
        message = f"The sandbox refused {some(hosts)}."
        if allowable := [host for host in hosts if _can_be_allowed(host, upstreams)]:
            entries = list(dict.fromkeys([*plan["design"]["allow_hosts"], *allowable[:20]]))
            message += f" If the task needs that, put under [design]: allow_hosts = {json.dumps(entries)}"
        report.findings.append(Finding("refused_hosts", message))


def _can_be_allowed(host: str, upstreams: Sequence[str]) -> bool:
    from paircost.trial.sandbox.hosts import HostRules  # it brings in the meter, which a report seldom needs

    try:
        return bool(HostRules([host], upstreams).allowed)
    except BadInputError:
        return False


def _findings(arm: str, trials: Sequence[RecordedTrial]) -> Iterator[Finding]:
    if denied := Counter(tool for each in trials for tool in each.trial.denied_tools):
        listed = some(f"{tool} in {count(number, 'trial')}" for tool, number in denied.most_common())
        yield Finding("denied_tools", f"{arm}'s client denied a tool: {listed}.")
    if meddled := [each.trial.withheld_files for each in trials if each.trial.withheld_files]:
        files = some(dict.fromkeys(name for names in meddled for name in names))
        yield Finding(
            "test_runner_changed",
            f"In {count(len(meddled), 'trial')}, {arm} changed files that steer the test runner: {files}. "
            "They were kept from the gates. To let them through, name them in `deliver`.",
        )
    for ending, phrase in _CUT_SHORT.items():
        if number := sum(each.trial.ending == ending for each in trials):
            yield Finding(
                ending, f"{arm} {phrase} in {number} of {count(len(trials), 'trial')}, which count as they ended."
            )
    broken = Counter(
        f"{gate.name} ({gate.note})"
        for each in trials
        if each.score
        for gate in each.score.gates
        if gate.passed is None
    )
    if broken:
        yield Finding("gate_error", f"In {count(broken.total(), 'trial')} of {arm}, a gate broke: {some(broken, 3)}.")
