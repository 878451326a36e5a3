"""A frame of trials as tasks by arms, with estimates for what is missing kept apart from what is known."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from paircost.analysis.features import Feature, feature_columns, read_feature
from paircost.analysis.groups import Flags, Floats, Groups, Ints, divide, known_mean
from paircost.analysis.ladder.tries import Drafts, Tries
from paircost.analysis.scores import gate_columns
from paircost.errors import BadInputError
from paircost.plan.ladder import Ladder, Rung
from paircost.sources.frame import OWN_COLUMNS, TrialFrame, counted
from paircost.util.codes import encode, group, occurrence
from paircost.util.printable import printable
from paircost.util.wording import suggest

MOST_CELLS = 10_000_000
MOST_FEATURES = 20
_MOST_ESTIMATED = 0.25  # of an arm's tasks or costs; a larger gap is only bounded
_BY_CHANCE_Z = 3
_STEPS = 12
_PRIOR_VARIANCE = 16  # of a logit: wide, but finite for a task that every arm solved


@dataclass(frozen=True)
class Pool:
    """Each arm's recorded tries on a set of tasks."""

    arms: list[Tries]
    size: int
    features: dict[str, Feature]  # by name, in lower case
    drafts: Drafts
    selected: Flags  # for each arm: whether the tasks that it lacks differ from those that it tried
    climbed: Ladder | None  # the ladder that made this record, if one did
    left_out: list[str]  # arms with no scored try, or no cost

    @cached_property
    def places(self) -> dict[str, int]:
        return {tries.arm: place for place, tries in enumerate(self.arms)}

    @cached_property
    def rates(self) -> Floats:
        return np.array([tries.rate for tries in self.arms])

    @cached_property
    def hoped_for(self) -> Floats:
        """Each arm's success on each task, erring high: if selected, it may solve whatever another arm solved."""
        solvable = (
            1.0 if self.climbed else np.nanmax(self.rates, axis=0) > 0
        )  # a ladder's log shows few tries of a task
        unseen = np.where(self.selected[:, None], solvable, known_mean(self.rates, 1)[:, None])
        likely = [1 - tries.outcome(1).fail if tries.likely_untried else tries.rate for tries in self.arms]
        return np.where(np.isnan(likely), unseen, likely)


def read_pool(frame: TrialFrame, features: Iterable[str] = (), gate_usd: float = 0) -> Pool:
    if not 0 <= gate_usd <= 1e7:
        raise BadInputError(f"--gate-cost is the dollars that judging one try costs, 0 or more, not {gate_usd:g}.")
    columns = frame.columns
    rows, left_out = _usable_rows(frame)
    names, arm = encode(columns["arm"][rows])
    task = group(columns["workload"][rows], _by_name(columns["task"][rows]))
    shape = len(names), int(task.max()) + 1
    if shape[0] * shape[1] > MOST_CELLS:
        raise BadInputError(f"{shape[1]:,} tasks by {shape[0]:,} arms is over {MOST_CELLS:,}, the most for a ladder.")
    cells = Groups(arm * shape[1] + task, shape[0] * shape[1])
    number, success, cost = occurrence(cells.index), columns["success"][rows], columns["cost_usd"][rows] + gate_usd
    distance, handed = frame.numbers("distance", rows), frame.numbers("handed_draft", rows)
    rates, costs = cells.mean(success).reshape(shape), cells.mean_of_known(cost).reshape(shape)
    recorded = recorded_ladder(frame)
    climbed = bool(recorded or (handed == 1).any() or _stops_at_success(rates))
    gaps = np.isnan(rates).mean(axis=1)
    selected = gaps > 0 if climbed else _gaps_follow_outcomes(rates)
    estimated = ~selected & (gaps > 0) & (gaps <= _MOST_ESTIMATED)
    expected, dearness = expected_success(rates) if estimated.any() else rates, relative_costs(costs)
    arms = []
    for place, own in enumerate(np.split(np.argsort(arm, kind="stable"), np.cumsum(np.bincount(arm))[:-1])):
        tasks = Groups(task[own], shape[1])
        in_order = bool(recorded or (handed[own] == 1).any()) or _ends_at_success(tasks, number[own], success[own])
        likely_cost = _likely_costs(cost[own], success[own]) * dearness[task[own]]
        untried = (np.nanmean(cost[own]) * dearness, expected[place]) if estimated[place] else None
        facts = number[own], success[own], cost[own], distance[own]
        arms.append(Tries(names[place], tasks, *facts, in_order, likely_cost, untried))
    drafts = Drafts.of(shape, arm, task, number, handed == 1, _how_far(frame, rows, distance))
    ladder = None
    if recorded and (reached := [rung for rung in recorded.rungs if rung.arm in names]):
        ladder = ladder_of(reached, recorded)
    elif climbed:
        ladder = _inferred_ladder(arms, drafts, arm, task)
    wanted = [*features, *(rule.feature for rule in ladder.start)] if ladder else features
    known = _features(frame, wanted, rows, Groups(task, shape[1]))
    return Pool(arms, shape[1], known, drafts, selected, ladder, left_out)


def recorded_ladder(frame: TrialFrame) -> Ladder | None:
    recorded = frame.recording.starts[-1].ladder if frame.recording else None
    return None if recorded is None else Ladder.model_validate(recorded)


def ladder_of(rungs: list[Rung], rules: Ladder) -> Ladder:
    """These rungs, with those of a ladder's rules that name one of them."""
    arms = {rung.arm for rung in rungs}
    start, handover = [r for r in rules.start if r.arm in arms], [r for r in rules.handover if r.arm in arms]
    return Ladder(rungs=rungs, start=start, handover=handover)


def _usable_rows(frame: TrialFrame) -> tuple[Ints, list[str]]:
    columns = frame.columns
    rows = np.flatnonzero(counted(columns))
    names, arm = encode(columns["arm"][rows])
    scored = ~np.isnan(columns["success"][rows])
    if not scored.any():
        raise BadInputError(f"A ladder needs to know which trials succeeded, and none in {frame.name} has a `success`.")
    priced = np.bincount(arm[scored & ~np.isnan(columns["cost_usd"][rows])], minlength=len(names)) > 0
    if not priced.any():
        raise BadInputError(f"A ladder needs costs, and no scored trial in {frame.name} has one.")
    return rows[scored & priced[arm]], [name for name, kept in zip(names, priced, strict=True) if not kept]


def _how_far(frame: TrialFrame, rows: Ints, distance: Floats) -> Ints:
    """Drafts ranked as a grind ranks them: by the gates that they passed, and then by distance."""
    passed = sum((frame.columns[gate][rows] == 1 for gate in gate_columns(frame)), np.zeros(len(rows), np.int64))
    return group(-passed, np.nan_to_num(distance, nan=np.inf))


def _by_name(tasks: NDArray[np.object_]) -> Ints:
    """Codes that the order of the rows does not change, so that neither do the folds."""
    names, codes = encode(tasks)
    return np.argsort(sorted(range(len(names)), key=names.__getitem__))[codes]


def _stops_at_success(rates: Floats) -> bool:
    """Whether this is the log of a ladder: arms lack tasks, and no task went to another arm once it was solved."""
    return bool(np.isnan(rates).any() and (rates > 0).sum(axis=0).max() <= 1)


def _ends_at_success(tasks: Groups, number: Ints, success: Floats) -> bool:
    return not ((success == 1) & (number + 1 < tasks.size[tasks.index])).any()


def _gaps_follow_outcomes(rates: Floats) -> Flags:
    """For each arm: whether the others did better or worse on the tasks that it lacks, by more than chance."""
    follows = np.zeros(len(rates), bool)
    absent, seen = np.isnan(rates), np.nan_to_num(rates)
    solved, tried = seen.sum(axis=0), (~absent).sum(axis=0)
    for place in np.flatnonzero(absent.any(axis=1)):
        others = tried - ~absent[place]
        shared = others > 0
        ease, lacked = (solved - seen[place])[shared] / others[shared], absent[place, shared]
        if lacked.all() or ease.std() == 0:
            follows[place] = lacked.all()
        elif lacked.any():
            follows[place] = abs(np.corrcoef(ease, lacked)[0, 1]) * len(ease) ** 0.5 > _BY_CHANCE_Z
    return follows


def _likely_costs(cost: Floats, success: Floats) -> Floats:
    """The arm's mean cost with the same result, since a blank is often a long failure."""
    by_result = Groups(success.astype(np.int64), 2)
    mostly_known = by_result.mean(np.isnan(cost) * 1.0) <= 2 * _MOST_ESTIMATED
    fair = mostly_known & (np.isnan(cost).mean() <= _MOST_ESTIMATED)
    return np.where(fair, by_result.mean_of_known(cost), np.nan)[by_result.index]


def _inferred_ladder(arms: list[Tries], drafts: Drafts, arm: Ints, task: Ints) -> Ladder:
    """Return the arms in the order that tasks met them, for a log that does not hold its ladder."""
    first_tries = occurrence(group(arm, task)) == 0
    turn = Groups(arm[first_tries], len(arms)).max(occurrence(task[first_tries]).astype(np.float64))
    order = np.lexsort(([-np.count_nonzero(tries.task.size) for tries in arms], turn))
    rungs = [Rung(arm=arms[at].arm, tries=min(arms[at].most, 100), draft=drafts.used_by(at)) for at in order[:100]]
    return Ladder(rungs=rungs)


def _features(frame: TrialFrame, wanted: Iterable[str], rows: Ints, tasks: Groups) -> dict[str, Feature]:
    offered = {name.lower(): name for name in feature_columns(frame)}
    names = list(dict.fromkeys(name.lower() for name in wanted))
    if len(names) > MOST_FEATURES:
        raise BadInputError(f"Name at most {MOST_FEATURES} features.")
    features = {}
    for name in names:
        if name not in offered:
            advice = suggest(name, map(printable, offered)) if offered else "It has no features."
            cause = "is not a feature of a task" if name in OWN_COLUMNS else f"is not a feature in {frame.name}"
            raise BadInputError(f"`{printable(name)}` {cause}. {advice}")
        if (feature := read_feature(frame, offered[name], rows, tasks)) is None:
            raise BadInputError(f"`{printable(name)}` differs between trials of one task, so no run knows it ahead.")
        features[name] = feature
    return features


def expected_success(success: Floats) -> Floats:
    """The Rasch model: the logit of success is the arm's skill (by row) plus the task's ease. NaN is unknown."""
    known, seen = ~np.isnan(success), np.nan_to_num(success)
    skill, ease = np.zeros((len(success), 1)), np.zeros((1, success.shape[1]))
    for _ in range(_STEPS):
        for axis, logits in ((1, skill), (0, ease)):
            chance = expit(skill + ease) * known
            slope = (seen - chance).sum(axis, keepdims=True) - logits / _PRIOR_VARIANCE
            curve = (chance * (1 - chance)).sum(axis, keepdims=True) + 1 / _PRIOR_VARIANCE
            logits += np.clip(slope / curve, -1, 1)
    expected: Floats = expit(skill + ease)
    return expected


def relative_costs(costs: Floats) -> Floats:
    """For each task, how dear it is as a multiple of an arm's mean cost."""
    relative = divide(costs, known_mean(costs, 1)[:, None])
    return np.nan_to_num(known_mean(relative, 0), nan=1)
