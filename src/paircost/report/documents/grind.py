"""Where a grind stands, from its record alone: as blocks, as JSON and as the backlog's table."""

import csv
import os
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from datetime import date
from decimal import Decimal
from itertools import count
from operator import itemgetter
from pathlib import Path
from typing import Any, TypedDict

from paircost.plan.climb import Climb, climbs_of, nearness
from paircost.plan.ladder import Ladder
from paircost.plan.lock import Lock
from paircost.record.folder import ResultsFolder
from paircost.record.recording import Recording, held_on, open_recording
from paircost.record.rows import AlreadyPassing, Attempt, Draft
from paircost.report.blocks import Block, Formatters, Heading, Headline, Paragraph, Table
from paircost.report.byline import run_byline
from paircost.report.figures import Links, dollars
from paircost.report.model import FORMAT_VERSION, REHEARSAL_MARK
from paircost.tabular.formulas import guard
from paircost.util.files import digest
from paircost.util.wording import pluralize

_BACKLOG_SHOWN = 10  # in a terminal
_MOST_TRIES_LINKED = 8
_AT_CAP = {
    "cap_usd": "The cap stopped it, with {} waiting. To go on, raise `cap_usd` and run the same command.",
    "daily_cap_usd": "The daily cap halted it, with {} waiting for another day or a higher `daily_cap_usd`.",
}
_BACKLOG_COLUMNS = ("task", "failing_stage", "distance", "draft_arm", "draft", "cost_usd", "rehearsal")
_RUNG_COLUMNS: Formatters = {
    "Tries": "{tries:,}".format_map,
    "Banked": "{banked:,}".format_map,
    "Rejected at banking": "{rejected_at_banking:,}".format_map,
    "Waiting": "{waiting:,}".format_map,
    "Cost": lambda rung: dollars(rung["cost_usd"]),
    "$/banked": lambda rung: dollars(rung["usd_per_banked"]),
}
_OPTIONAL_COLUMNS = ("Rejected at banking", "rejected_at_banking"), ("Waiting", "waiting")


class RungStatus(TypedDict):
    """The totals of one rung of the ladder."""

    arm: str
    tries: int
    banked: int
    rejected_at_banking: int
    waiting: int
    cost_usd: float
    usd_per_banked: float | None


class BacklogEntry(TypedDict):
    """A task that no rung solved, with its best draft."""

    task: str
    failing_stage: str
    distance: float | None
    draft_arm: str
    draft: str  # its patch, relative to the results folder
    cost_usd: float
    tries: list[dict[str, str]]  # the `arm` and `trial` of each
    features: dict[str, str]


class GrindStatus(TypedDict):
    """What `paircost grind --json` prints."""

    name: str
    rehearsal: bool
    list_price_equivalent: bool  # whether any trial ran on a subscription
    tasks: int
    waiting: int
    at_cap: str | None  # the plan's key for the cap that halted it
    spend_usd: float
    spend_today_usd: float  # as the daily cap counts it
    usd_per_banked: float | None
    rungs: list[RungStatus]
    banked: list[str]
    already_passing: list[str]  # with no draft of their own in the bank
    backlog: list[BacklogEntry]  # the nearest to done first


class _TryTotals:
    """The totals of all tries, by arm and by task. Of a draft, only the id is kept."""

    def __init__(self, recording: Recording, ladder: Ladder) -> None:
        self.usd_by_arm = defaultdict(Decimal, {rung.arm: Decimal(0) for rung in ladder.rungs})
        self.usd_by_task: defaultdict[str, Decimal] = defaultdict(Decimal)
        self.drafted: Counter[str] = Counter()
        self.at_banking: Counter[str] = Counter()
        self.banked: Counter[str] = Counter()
        self.drafts_by_task: defaultdict[str, list[str]] = defaultdict(list)
        self.held_today, self.subscription, today = Decimal(0), False, date.today()
        for each in recording.each_trial():
            arm, usd = each.trial.arm, each.spend.recorded
            self.usd_by_arm[arm] += usd
            self.usd_by_task[each.attempt.task] += usd
            self.held_today += held_on(today, each.calls)
            self.subscription |= each.trial.subscription
            if each.draft:
                self.drafted[arm] += 1
                self.at_banking[arm] += each.draft.at_banking
                self.banked[arm] += each.draft.outcome == "banked"
                self.drafts_by_task[each.draft.task].append(each.draft.id)

    def rung(self, arm: str, waiting: int) -> RungStatus:
        usd, banked = float(self.usd_by_arm[arm]), self.banked[arm]
        return {
            "arm": arm,
            "tries": self.drafted[arm],
            "banked": banked,
            "rejected_at_banking": self.at_banking[arm] - banked,
            "waiting": waiting,
            "cost_usd": usd,
            "usd_per_banked": usd / banked if banked else None,
        }


def grind_status(recording: Recording, lock: Lock) -> GrindStatus:
    start = recording.starts[-1]
    ladder = Ladder.model_validate(start.ladder)
    tries, pool = _TryTotals(recording, ladder), lock.tasks[str(start.pool)]
    banked, backlog, waiting = [], [], Counter[str]()
    passing_at, passing = {row.task: row.commit for row in recording.rows(AlreadyPassing)}, []
    for task, climb in _climbs(recording, pool, tries):
        if climb.banked:
            banked.append(task)
        elif passing_at.get(task):
            passing.append(task)
        elif (index := climb.next_rung(ladder, lock.plan.limits.reruns)) is not None:
            waiting[ladder.rungs[index].arm] += 1
        else:
            backlog.append((nearness(climb.best) if climb.best else (), _entry(task, climb, tries.usd_by_task[task])))
    usd = float(sum(tries.usd_by_arm.values()))
    return {
        "name": lock.plan.name,
        "rehearsal": recording.rehearsal,
        "list_price_equivalent": tries.subscription,
        "tasks": len(pool),
        "waiting": waiting.total(),
        "at_cap": start.at_cap,
        "spend_usd": usd,
        "spend_today_usd": float(tries.held_today),
        "usd_per_banked": usd / len(banked) if banked else None,
        "rungs": [tries.rung(arm, waiting[arm]) for arm in tries.usd_by_arm],
        "banked": banked,
        "already_passing": passing,
        "backlog": [entry for _, entry in sorted(backlog, key=itemgetter(0), reverse=True)],
    }


def _climbs(recording: Recording, pool: list[dict[str, str]], tries: _TryTotals) -> Iterator[tuple[str, Climb]]:
    """Yield each task's progress up the ladder. Only one task's drafts are in memory at a time."""
    requeues = defaultdict(list)
    for requeue in recording.requeues:
        requeues[requeue.task].append(requeue)
    for features in pool:
        task = features["task"]
        drafts = [draft for own in tries.drafts_by_task.get(task, ()) for draft in recording.rows(Draft, id=own)]
        yield from climbs_of({task: features}, [*drafts, *requeues.get(task, ())]).items()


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
        "tries": [{"arm": draft.arm, "trial": draft.trial_id} for draft in climb.drafts],
        "features": {name: value for name, value in climb.features.items() if name != "task"},
    }


class GrindReport:
    """The status of the grind in a results folder."""

    def __init__(self, folder: ResultsFolder) -> None:
        self.folder = folder
        with open_recording(folder) as recording:
            self._lock = Lock.model_validate(recording.starts[-1].lock)
            self._status = grind_status(recording, self._lock)
            self._byline = run_byline(recording.starts, {each.created_at.date() for each in recording.rows(Attempt)})

    def as_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **self._status}

    def blocks(self, anchors: Mapping[str, str] | None = None) -> list[Block]:
        """Return the status. A page gives its trials' anchors, and gets the whole backlog with links to them."""
        status, plan = self._status, self._lock.plan
        banked, waiting = len(status["banked"]), status["waiting"]
        money = f"Spent {dollars(status['spend_usd'])} of {dollars(plan.limits.cap_usd)}"
        money += ", list-price equivalent" if status["list_price_equivalent"] else ""
        money += f": {dollars(status['usd_per_banked'])} for each task banked." if banked else "."
        if daily_cap := plan.grind and plan.grind.daily_cap_usd:
            money += f" Today: {dollars(status['spend_today_usd'])} of {dollars(daily_cap)}."
        passing = f"{len(status['already_passing']):,} passed without a try. " if status["already_passing"] else ""
        claim = f"{banked:,} of {status['tasks']:,} tasks are banked, {len(status['backlog']):,} in the backlog"
        cap = status["at_cap"]
        unused = [name for name, key in _OPTIONAL_COLUMNS if not any(rung.get(key) for rung in status["rungs"])]
        columns = {name: show for name, show in _RUNG_COLUMNS.items() if name not in unused}
        return [
            Heading(plan.name, 1, byline=self._byline),
            *[REHEARSAL_MARK] * status["rehearsal"],
            Headline.of(f"{claim} and {waiting:,} waiting", passing + money, style="plain"),
            *([Paragraph(_AT_CAP[cap].format(pluralize(waiting, "task")), "strong")] if cap else []),
            Paragraph("Each task climbs the rungs until its work passes the gates and is banked, as a commit."),
            Table.of(status["rungs"], {"Rung": [rung["arm"] for rung in status["rungs"]]}, columns),
            *self._backlog_blocks(anchors),
        ]

    def fetch_command(self) -> str | None:
        """Return the git command that fetches the banked work, if there is any."""
        bank = shlex.quote(str(self.folder.bank.resolve()))
        return f"git fetch {bank} 'refs/heads/*:refs/heads/*'" if self._status["banked"] else None

    def write_backlog(self, pools: Collection[Path]) -> Path:
        """Write the backlog, as a CSV that can serve as a pool, under the first free name. Return its path."""
        first, digest_file = self.folder.backlog, self.folder.path / ".backlog.paircost-sha256"
        names = (first.with_stem(f"{first.stem}-{number}") if number > 1 else first for number in count(1))
        path = next(each for each in names if each.resolve() not in pools and self._may_replace(each, digest_file))
        backlog, rehearsal = self._status["backlog"], str(self._status["rehearsal"]).lower()
        rows: list[dict[str, Any]] = [{**entry["features"], **entry, "rehearsal": rehearsal} for entry in backlog]
        columns = list(dict.fromkeys([*_BACKLOG_COLUMNS, *(name for entry in backlog for name in entry["features"])]))
        with path.open("w", encoding="utf-8", newline="") as table:
            for cells in (columns, *([row[name] for name in columns] for row in rows)):
                csv.writer(table).writerow(guard(cell) if isinstance(cell, str) else cell for cell in cells)
        digest_file.write_text(digest(path))
        return path

    def _may_replace(self, path: Path, digest_file: Path) -> bool:
        """Return whether the path is free, or holds a backlog that paircost wrote and nobody edited."""
        if path.is_symlink() or not path.is_file():
            return not os.path.lexists(path)
        if digest_file.exists():
            return digest(path) == digest_file.read_text()
        is_older_grind = self._lock.defaults_version == 1  # which kept no digest
        return is_older_grind and path.read_bytes().startswith(",".join(_BACKLOG_COLUMNS).encode())

    def _backlog_blocks(self, anchors: Mapping[str, str] | None) -> Iterator[Block]:
        backlog = self._status["backlog"]
        if not (shown := backlog[:_BACKLOG_SHOWN] if anchors is None else backlog):
            return
        part = f" ({len(shown)} of {len(backlog):,})" if len(backlog) > len(shown) else ""
        yield Heading(f"Backlog{part}", short="Backlog")
        yield Paragraph("No rung solved these. The nearest to done come first, and backlog.csv lists them all.")
        labels = {"Task": [each["task"] for each in shown], "Fails at": list(map(_failure, shown))}
        if anchors is None:
            labels["Best draft by"] = [each["draft_arm"] for each in shown]
        else:
            latest = (each["tries"][-_MOST_TRIES_LINKED:] for each in shown)
            labels["Trials"] = [Links([(it["arm"], anchors.get(it["trial"])) for it in tries]) for tries in latest]
        yield Table.of(shown, labels, {"Spent": lambda entry: dollars(entry["cost_usd"])})


def _failure(entry: BacklogEntry) -> str:
    return entry["failing_stage"] + ("" if entry["distance"] is None else f", distance {entry['distance']:g}")
