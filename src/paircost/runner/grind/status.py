"""Where a grind stands, from its record alone."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import TypedDict

from paircost.plan.ladder import Ladder
from paircost.plan.lock import Lock
from paircost.record.folder import ResultsFolder
from paircost.record.recording import Recording
from paircost.record.rows import Draft
from paircost.runner.grind.climb import Climb, climbs_of, nearness
from paircost.runner.grind.daily_cap import held_on


class RungStatus(TypedDict):
    arm: str
    tries: int
    banked: int
    rejected_at_banking: int
    waiting: int
    cost_usd: float
    usd_per_banked: float | None


class BacklogEntry(TypedDict):
    task: str
    failing_stage: str
    distance: float | None
    draft_arm: str
    draft: str  # its patch, relative to the results folder
    cost_usd: float
    features: dict[str, str]


@dataclass(frozen=True)
class GrindStatus:
    lock: Lock
    tasks: int
    banked: list[str]
    rungs: list[RungStatus]
    backlog: list[BacklogEntry]  # the nearest to done first
    spend_usd: Decimal
    held_today_usd: Decimal
    rehearsal: bool
    subscription: bool  # whether any trial ran on one


def grind_status(recording: Recording) -> GrindStatus:
    start = recording.starts[-1]
    lock, ladder = Lock.model_validate(start.lock), Ladder.model_validate(start.ladder)
    features = {row["task"]: row for row in lock.tasks[str(start.pool)]}
    drafts: dict[str, list[Draft]] = {rung.arm: [] for rung in ladder.rungs}
    usd_by_arm: defaultdict[str, Decimal] = defaultdict(Decimal)
    usd_by_task: defaultdict[str, Decimal] = defaultdict(Decimal)
    today, held_today, subscription = date.today(), Decimal(0), False
    for each in recording.each_trial():
        drafts.setdefault(each.trial.arm, []).extend([each.draft] if each.draft else [])
        usd = each.spend.recorded
        usd_by_arm[each.trial.arm] += usd
        usd_by_task[each.attempt.task] += usd
        held_today += held_on(today, each.calls)
        subscription |= each.trial.subscription
    climbs = climbs_of(features, chain(*drafts.values(), recording.requeues))
    places = {task: climb.next_rung(ladder, lock.plan.limits.reruns) for task, climb in climbs.items()}
    waiting = [ladder.rungs[place].arm for place in places.values() if place is not None]
    stuck = {task: climb for task, climb in climbs.items() if places[task] is None and not climb.banked}
    ranked = sorted(stuck.items(), key=lambda item: nearness(item[1].best) if item[1].best else (), reverse=True)
    return GrindStatus(
        lock=lock,
        tasks=len(climbs),
        banked=[task for task, climb in climbs.items() if climb.banked],
        rungs=[_rung(arm, own, float(usd_by_arm[arm]), waiting.count(arm)) for arm, own in drafts.items()],
        backlog=[_entry(task, climb, usd_by_task[task]) for task, climb in ranked],
        spend_usd=sum(usd_by_arm.values(), Decimal(0)),
        held_today_usd=held_today,
        rehearsal=recording.rehearsal,
        subscription=subscription,
    )


def _rung(arm: str, drafts: list[Draft], usd: float, waiting: int) -> RungStatus:
    banked = sum(draft.outcome == "banked" for draft in drafts)
    return {
        "arm": arm,
        "tries": len(drafts),
        "banked": banked,
        "rejected_at_banking": sum(draft.at_banking for draft in drafts) - banked,
        "waiting": waiting,
        "cost_usd": usd,
        "usd_per_banked": usd / banked if banked else None,
    }


def _entry(task: str, climb: Climb, usd: Decimal) -> BacklogEntry:
    best, broken = climb.best, climb.unjudged
    assert best, "a task reaches the backlog only through a draft"
    stage = "merge" if best.outcome == "conflict" else best.score.gates[-1].name
    return {
        "task": task,
        "failing_stage": f"{broken.score.gates[-1].name} (gate broke)" if broken else stage,
        "distance": best.score.distance,
        "draft_arm": best.arm,
        "draft": str(ResultsFolder(Path()).trial(best.trial_id).patch),
        "cost_usd": float(usd),
        "features": {name: value for name, value in climb.features.items() if name != "task"},
    }
