"""What the run was held to (lock, amendments, gates, clients, sandbox), and what its agents did under that."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from paircost.errors import BadInputError
from paircost.finding import Finding
from paircost.plan.hosts import HostRules
from paircost.plan.lock import Amendment
from paircost.record.rows import Start
from paircost.report.blocks import Heading, Paragraph, Table
from paircost.report.model import Report
from paircost.report.sections.project import add_project
from paircost.sources.tallies import ArmTally, RecordSummary
from paircost.util.wording import join_truncated, pluralize

_TRIALS_NAMED = 30  # `changed_tests` in the JSON has them all
_CUT_SHORT = {"timeout": "timed out", "trial_cap": "reached `trial_cap_usd`", "filled_disk": "filled the disk"}


def add_provenance(report: Report, run: RecordSummary) -> None:
    subscribed = sorted(run.tally.subscribed_arms)
    report.data["list_price_equivalent"] = bool(subscribed)
    if subscribed:
        text = f"The dollars of {', '.join(subscribed)} are list-price equivalent: those trials ran on a subscription."
        report.summary.append(Paragraph(text))
    first = next((start for start in run.starts if start.id == run.tally.first_start_id), run.starts[-1])
    report.data["lock"] = {
        "hash": run.starts[-1].lock_hash,
        "hash_at_first_pair": first.lock_hash,
        "committed_before_first_pair": first.lock_committed,
        "pushed_before_first_pair": first.lock_pushed,
    }
    report.data["smoke"] = [{"arm": arm, "requests": requests, "ok": ok} for arm, ok, requests in run.tally.smoke]
    amendments = report.data["amendments"] = list(_amendments(run))
    report.sections += [Heading("The run"), *(Paragraph(line, "item") for line in _facts(run, first))]
    if probed := dict.fromkeys(probe.split()[0][:12] for probe in run.tally.probes):
        text = f"Deployed, by the probe before and after every pair: {join_truncated(probed)}."
        are_commits = all(re.fullmatch("[0-9a-f]{7,}", word) for word in probed)
        report.sections.append(Paragraph(text, "item", quotes_the_run=not are_commits))
    for arm, ok, requests in run.tally.smoke:
        report.sections.append(Paragraph(f"Smoke run of {arm}: {ok}/{requests} requests ok.", "item"))
    for number, row in enumerate(amendments, 1):
        data = f"{pluralize(row['pairs_before'], 'measured pair')} on record"
        report.sections += [
            Heading(f"Amendment {number}", id="amendment"),
            Paragraph(f"{row['at'][:10]}, with {data}: {row['reason']}"),
            *(Paragraph(change, "item") for change in row["changes"]),
        ]
        if row["pairs_before"]:
            changes = join_truncated(row["changes"], 3)
            message = f"The plan was amended with {data}, so that change is not pre-registered: {changes}."
            report.add_finding("amended_after_data", message)


def _facts(run: RecordSummary, first: Start) -> Iterator[str]:
    if run.starts[0].rehearsal:
        yield "A rehearsal locks nothing, and by default runs none of the plan's hooks."
    else:
        unpushed = "committed, but not pushed," if first.lock_committed else "not committed"
        state = "committed and pushed" if first.lock_pushed else unpushed
        yield f"Lock {first.lock_hash[:12]} was {state} before the first pair."
        if run.starts[-1].lock_hash != first.lock_hash:
            yield f"It was amended later, to {run.starts[-1].lock_hash[:12]}."
    yield f"Sandbox: {', '.join(dict.fromkeys(start.sandbox for start in run.starts))}."
    for arm, tally in run.arms:
        versions = {start.clients[arm] for start in run.starts if arm in start.clients}
        models, lifetimes, bases = map(set, zip(*tally.settings, strict=True))
        facts = {"model": models, "client": versions, "cache lifetime": lifetimes, "cost from the": bases}
        known = {label: sorted(filter(None, values)) for label, values in facts.items()}
        yield f"{arm}: {', '.join(f'{label} ' + ' and '.join(values) for label, values in known.items() if values)}."


def _amendments(run: RecordSummary) -> Iterator[dict[str, Any]]:
    for number, stored in enumerate(run.starts[-1].lock.get("amendments", ())):
        amendment = Amendment.model_validate(stored)
        # The record knows best how much data there was: `amend` may have been pointed at another folder.
        adopted = next(start for start in run.starts if len(start.lock.get("amendments", ())) > number)
        yield amendment.model_dump(mode="json") | {"pairs_before": max(amendment.pairs_before, adopted.pairs_before)}


def add_scoring(report: Report, run: RecordSummary) -> None:
    """Add findings on trials that were scored again, or by gates other than the plan's present ones."""
    if run.tally.rescored:
        again, changed = pluralize(run.tally.rescored, "trial"), run.tally.changed_by_rescoring
        message = f"{again} scored again from disk, and {changed:,} changed. The latest scores count."
        report.add_finding("rescored", message)
    judges = {start.id: start.lock.get("judges", {}) for start in run.starts}
    present = judges[run.starts[-1].id]
    used = [(name, judges[start].get(name)) for name, start in run.tally.judged_under if start in judges]
    for workload in sorted({name for name, judge in used if judge != present.get(name, judge)}):
        message = f"{workload} has trials that were judged before its gates were amended."
        report.add_finding("stale_scores", f"{message} `paircost score` judges all alike.")


def add_conduct(report: Report, run: RecordSummary) -> None:
    rows = report.data["treatments"] = []
    for arm, tally in run.arms:
        for name, uses in tally.uses.items():
            used_in = tally.used_in[name]
            rows.append({"arm": arm, "treatment": name, "trials": tally.trials, "used_in": used_in, "uses": uses})
            if not used_in:
                message = f"{name} was loaded in {arm}, and used in none of {pluralize(tally.trials, 'trial')}."
                report.add_finding("treatment_unused", message)
        report.findings += _conduct_findings(arm, tally)
    report.data["changed_tests"] = [
        {"arm": arm, "workload": workload, "pair": pair, "trial": trial}
        for arm, tally in run.arms
        for workload, pair, trial, _files in tally.changed_tests
    ]
    if unsolved := [workload for workload, successes in run.tally.successes.items() if not successes]:
        advice = "Read a gate's output, and prove the gates with a `solution`."
        report.add_finding("nothing_succeeded", f"No trial succeeded in {join_truncated(unsolved)}. {advice}")
    if rows:
        cells = [[row["arm"], row["treatment"], f"{row['used_in']}/{row['trials']}", str(row["uses"])] for row in rows]
        header = ["Arm", "Treatment", "Trials that used it", "Calls"]
        report.sections += [Heading("Treatments"), Table(header, cells, 2)]
    add_project(report, run)
    if hosts := sorted(run.tally.refused_hosts):
        plan = run.starts[-1].lock["plan"]
        upstreams = [arm["upstream"] for arm in plan["arms"].values() if arm["upstream"]]
        quote = f"It refused {join_truncated(hosts)}."
        if allowable := [host for host in hosts if _can_be_allowed(host, upstreams)]:
            entries = list(dict.fromkeys([*plan["design"]["allow_hosts"], *allowable[:20]]))
            quote += f" If the task needs that, put under [design]: allow_hosts = {json.dumps(entries)}"
        report.add_finding("refused_hosts", "The sandbox refused a connection.", quote=quote)


def _can_be_allowed(host: str, upstreams: Sequence[str]) -> bool:
    try:
        return bool(HostRules([host], upstreams).allowed)
    except BadInputError:
        return False


def _conduct_findings(arm: str, tally: ArmTally) -> Iterator[Finding]:
    if tally.denied_tools:
        listed = join_truncated(f"{tool} in {pluralize(n, 'trial')}" for tool, n in tally.denied_tools.most_common())
        yield Finding("denied_tools", f"{arm}'s client denied a tool.", quote=f"It denied {listed}.")
    if changed := tally.changed_tests:
        files = dict.fromkeys(name for *_trial, names in changed for name in names)
        trials = join_truncated(
            (f"{trial} ({workload} pair {pair})" for workload, pair, trial, _names in changed), _TRIALS_NAMED
        )
        yield Finding(
            "test_runner_changed",
            f"In {pluralize(len(changed), 'trial')}, {arm} changed files that were kept from the gates: {trials}. "
            "To let them through, name them in `deliver`.",
            quote=f"They are tests, or steer the test runner: {join_truncated(files)}.",
        )
    for ending, phrase in _CUT_SHORT.items():
        if number := tally.endings[ending]:
            message = f"{arm} {phrase} in {number} of {pluralize(tally.trials, 'trial')}, which count as they ended."
            yield Finding(ending, message)
    if broken := tally.broken_gates:
        gates = join_truncated((f"{name} ({note})" for name, note in broken), 3)
        names = join_truncated(dict.fromkeys(name for name, _note in broken), 3)
        message = f"In {pluralize(broken.total(), 'trial')} of {arm}, a gate broke: {names}."
        yield Finding("gate_error", message, quote=f"The cause: {gates}.")
