"""What the run was held to: its lock, amendments, clients, sandbox and smoke runs."""

from collections.abc import Iterator
from typing import Any

from paircost.errors import some
from paircost.plan.lock import Amendment
from paircost.record.recording import Recording
from paircost.record.rows import CallState, Start
from paircost.report.blocks import Heading, Paragraph
from paircost.report.figures import count
from paircost.report.model import Finding, Report


def add_provenance(report: Report, recording: Recording) -> None:
    subscribed = sorted({each.trial.arm for each in recording.trials if each.trial.subscription})
    report.data["list_price_equivalent"] = bool(subscribed)
    if subscribed:
        text = f"The dollars of {', '.join(subscribed)} are list-price equivalent: those trials ran on a subscription."
        report.summary.append(Paragraph(text))
    first = _start_of_first_pair(recording)
    report.data["lock"] = {
        "hash": recording.starts[-1].lock_hash,
        "hash_at_first_pair": first.lock_hash,
        "committed_before_first_pair": first.lock_committed,
        "pushed_before_first_pair": first.lock_pushed,
    }
    report.data["smoke"] = list(_smoke_runs(recording))
    amendments = report.data["amendments"] = list(_amendments(recording))
    report.sections += [Heading("The run"), *(Paragraph(line, "item") for line in _facts(recording, first))]
    for row in report.data["smoke"]:
        report.sections.append(
            Paragraph(f"Smoke run of {row['arm']}: {row['ok']}/{row['requests']} requests ok.", "item")
        )
    for number, row in enumerate(amendments, 1):
        data = f"{count(row['pairs_before'], 'measured pair')} on record"
        report.sections += [
            Heading(f"Amendment {number}"),
            Paragraph(f"{row['at'][:10]}, with {data}: {row['reason']}"),
        ]
        report.sections += [Paragraph(change, "item") for change in row["changes"]]
        if row["pairs_before"]:
            message = (
                f"The plan was amended with {data}, so that change is not pre-registered: {some(row['changes'], 3)}."
            )
            report.findings.append(Finding("amended_after_data", message))


def _start_of_first_pair(recording: Recording) -> Start:
    first_id = next((attempt.start_id for attempt in recording.attempts if attempt.role != "smoke"), None)
    return next((start for start in recording.starts if start.id == first_id), recording.starts[-1])


def _facts(recording: Recording, first: Start) -> Iterator[str]:
    if recording.rehearsal:
        yield "A rehearsal locks nothing, and by default runs none of the plan's hooks."
    else:
        state = (
            "committed and pushed"
            if first.lock_pushed
            else "committed, but not pushed,"
            if first.lock_committed
            else "not committed"
        )
        yield f"Lock {first.lock_hash[:12]} was {state} before the first pair."
        if recording.starts[-1].lock_hash != first.lock_hash:
            yield f"It was amended later, to {recording.starts[-1].lock_hash[:12]}."
    yield f"Sandbox: {', '.join(dict.fromkeys(start.sandbox for start in recording.starts))}."
    for arm, trials in recording.counted_by_arm.items():
        versions = dict.fromkeys(start.clients[arm] for start in recording.starts if arm in start.clients)
        facts = {
            "model": {each.trial.model for each in trials},
            "client": versions,
            "cache lifetime": {each.trial.cache_ttl for each in trials},
            "cost from the": {each.trial.cost_basis for each in trials},
        }
        known = {label: sorted(filter(None, values)) for label, values in facts.items()}
        yield f"{arm}: {', '.join(f'{label} ' + ' and '.join(values) for label, values in known.items() if values)}."
    if probed := dict.fromkeys(each.probe_before.split()[0][:12] for each in recording.attempts if each.probe_before):
        yield f"Deployed, by the probe before and after every pair: {some(probed)}."


def _smoke_runs(recording: Recording) -> Iterator[dict[str, Any]]:
    for each in recording.trials:
        if each.attempt.role == "smoke":
            states = [call.state for call in each.metered_calls if call.state is not CallState.FREE]
            yield {"arm": each.trial.arm, "requests": len(states), "ok": states.count(CallState.COMPLETE)}


def _amendments(recording: Recording) -> Iterator[dict[str, Any]]:
    for number, stored in enumerate(recording.starts[-1].lock.get("amendments", ())):
        amendment = Amendment.model_validate(stored)
        # The record knows best how much data there was: `amend` may have been pointed at another folder.
        adopted = next(start for start in recording.starts if len(start.lock.get("amendments", ())) > number)
        yield amendment.model_dump(mode="json") | {"pairs_before": max(amendment.pairs_before, adopted.pairs_before)}
