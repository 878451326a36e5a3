"""From a frame of trials to the rows of a result."""

import logging
import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import ValidationError

from paircost.analysis.comparisons import arm_totals, compare_arms
from paircost.analysis.groups import distinct_pairs
from paircost.analysis.looks import FIRST_LOOK
from paircost.analysis.race import Dropped
from paircost.analysis.replay import Replay, replay
from paircost.analysis.results import ArmTotal, Comparison, WorkloadProgress
from paircost.analysis.row_layout import Levels, by_workload, pooled
from paircost.analysis.sequential import interval_alpha
from paircost.analysis.trials import METRIC_COLUMNS, Matches, Metric, Trials
from paircost.errors import BadInputError
from paircost.plan.design import Design, IntervalKind, Stopping, SuccessRule
from paircost.sources.frame import TrialFrame, counted
from paircost.sources.registration import PlannedSize
from paircost.tabular.table import header_key
from paircost.util.printable import printable
from paircost.util.wording import join_truncated, suggest

_log = logging.getLogger(__name__)
_MOST_POOLED_AS_STOPPED = 8
_BASELINE_NAMES = ("baseline", "control", "base", "plain", "default", "vanilla", "before", "without", "off", "none")


@dataclass(frozen=True)
class Choices:
    """What the user asks of an analysis. None leaves it to the plan, or for a table to the default."""

    baseline: str | None = None
    interval: IntervalKind | None = None
    stopping: Stopping | None = None
    success_margin_pct: float | None = None
    equivalence_margin_pct: float | None = None
    metric: Metric = "cost"
    success_rule: SuccessRule | None = None


@dataclass(frozen=True)
class Analysis:
    """The rows of a result, and the choices that they rest on."""

    baseline: str
    design: Design
    metric: Metric
    departures: list[str]  # from the registered analysis, which make this one exploratory
    comparisons: list[Comparison]
    pooled: list[Comparison]
    arms: list[ArmTotal]
    workloads: list[WorkloadProgress]
    used: Trials  # those that the stopping rule would have run
    levels: Levels
    dropped: dict[str, Dropped]  # the arms that a race stopped with no decision

    @property
    def overall(self) -> list[Comparison]:
        """A row for each arm, over all workloads."""
        return self.pooled or self.comparisons

    @property
    def used_spend_usd(self) -> float | None:
        costs = self.used.numbers("cost_usd")
        return None if np.isnan(costs).all() else float(np.nansum(costs))

    @property
    def leaves_out_trials(self) -> bool:
        """Whether the stopping rule would not have run all the trials on record."""
        return len(self.used.rows) < int(counted(self.used.frame.columns).sum())

    @property
    def all_rows(self) -> list[Comparison]:
        return [*self.comparisons, *self.pooled]

    @property
    def pools_first_look(self) -> bool:
        """Whether the pooled rows leave out the units after each workload's first look."""
        started = sum(row["recorded_pairs"] > 0 for row in self.workloads)
        return bool(self.pooled) and _pools_first_look(self.design, started)


def analyse(frame: TrialFrame, choices: Choices) -> Analysis:
    design = _design(frame, choices)
    planned = frame.registration.sizes if frame.registration else {}
    recorded = Trials.of(frame, pools={name for name, size in planned.items() if size.tasks > 1})
    baseline = _baseline(frame, recorded.arms, choices.baseline)
    _log.info("Comparing %s with the baseline %s: %s stopping", choices.metric, baseline, design.stopping)
    used = replay(recorded, baseline, design, planned)
    matches, metric = used.matches, choices.metric
    analysis = Analysis(
        baseline,
        design,
        metric,
        _departures(frame, baseline, design, metric),
        compare_arms(matches, by_workload(matches, used.levels), baseline, design, metric),
        _pooled_rows(used, baseline, design, metric),
        arm_totals(matches.trials, baseline),
        _progress(recorded, matches.trials, planned, used.stopped),
        matches.trials,
        used.levels,
        used.dropped,
    )
    if frame.rehearsal:  # a row keeps the mark when it is taken into a data frame
        for rows in (analysis.comparisons, analysis.pooled, analysis.arms):
            for row in rows:
                row["rehearsal"] = True
    return analysis


def _pools_first_look(design: Design, workloads: int) -> bool:
    """Return whether to pool only each workload's first look: over many, the bias of early stops would dominate."""
    return design.stopping == "sequential" and not design.stops_on_decisions and workloads > _MOST_POOLED_AS_STOPPED


def _pooled_rows(used: Replay, baseline: str, design: Design, metric: Metric) -> list[Comparison]:
    matches, levels, weight = used.matches, used.levels, used.weight
    if np.count_nonzero(matches.workload.size) < 2:
        return []
    if _pools_first_look(design, matches.workload.count):
        # One look at these units needs no allowance for the others.
        fixed = design.model_copy(update={"stopping": "fixed"})
        levels = replace(levels, cost=interval_alpha(fixed, used.planned_units, matches.workload.size))
        early = matches.trials.where(matches.trials.place < FIRST_LOOK)
        matches = Matches.of(early, baseline, early.place)
        weight = (used.planned_units / np.minimum(used.planned_units, FIRST_LOOK))[matches.workload.index]
    return compare_arms(matches, pooled(matches, levels, weight), baseline, design, metric)


def _design(frame: TrialFrame, choices: Choices) -> Design:
    if choices.metric not in METRIC_COLUMNS:
        raise BadInputError(f"There is no metric `{choices.metric}`. {suggest(choices.metric, METRIC_COLUMNS)}")
    chosen = {key: value for key, value in vars(choices).items() if key in Design.model_fields and value is not None}
    registered = frame.registration.design.model_dump() if frame.registration else {}
    if choices.success_rule == "any-lower" != registered.get("success_rule"):
        registered.pop("success_margin_pct", None)
    try:
        return Design.model_validate(registered | chosen)
    except ValidationError as error:
        fault = error.errors()[0]
        if not fault["loc"]:
            raise BadInputError(f"Cannot analyse it that way: {fault['ctx']['error']}.") from None
        raise BadInputError(f"{fault['loc'][0]}: {fault['msg']}, not {fault['input']!r}.") from None


def _baseline(frame: TrialFrame, arms: list[str], chosen: str | None) -> str:
    if frame.registration:
        arms = list(dict.fromkeys([frame.registration.baseline, *arms]))
    elif len(arms) < 2:
        found = f"only `{printable(arms[0])}`" if arms else "none"
        problem = f"A comparison needs valid measured trials of two arms, and {frame.name} has {found}."
        raise BadInputError(" ".join([problem, *frame.messages("skipped_rows")]))
    shown = map(printable, arms)
    if chosen is not None:
        if chosen not in arms:
            raise BadInputError(f"The baseline `{chosen}` is not an arm of {frame.name}. {suggest(chosen, shown)}")
        return chosen
    if frame.registration:
        return frame.registration.baseline
    registered = {run.registration.baseline for run in frame.joined_runs if run.registration}
    if len(registered) == 1 and registered <= set(arms):
        return registered.pop()
    usual = [arm for arm in arms if arm.lower() in _BASELINE_NAMES]
    if len(usual) == 1:
        return usual[0]
    if len(arms) > 2:
        raise BadInputError(f"Say which arm the others face, with --baseline. The arms: {join_truncated(shown, 40)}.")
    return min(arms, key=lambda arm: _baseline_rank(arm, arms))


def _baseline_rank(arm: str, arms: list[str]) -> int:
    """Rank one of two arms by its name, or else by the words that only it has, as `without` in `without-skills`."""
    words = {name: set(re.findall(r"[^\W_]+", header_key(name))) for name in arms}
    own = " ".join(words[arm] - set.intersection(*words.values()))
    names = (*_BASELINE_NAMES, "no")
    return next((names.index(name) for name in (arm.lower(), own) if name in names), len(names))


def _departures(frame: TrialFrame, baseline: str, design: Design, metric: Metric) -> list[str]:
    if (plan := frame.registration) is None:
        return ["it joins a run with other results"] if frame.joined_runs else []
    registered: dict[str, Any] = {"baseline": plan.baseline, "metric": "cost", **dict(plan.design)}
    used: dict[str, Any] = {"baseline": baseline, "metric": metric, **dict(design)}
    changed = [
        f"{key} is {used[key]}, not {registered[key] or 'unset'}" for key in used if used[key] != registered[key]
    ]
    return changed + ["the prices are not the locked ones"] * bool(frame.messages("repriced"))


def _progress(
    recorded: Trials, used: Trials, planned: dict[str, PlannedSize], stopped: set[str]
) -> list[WorkloadProgress]:
    def pair_counts(trials: Trials) -> Counter[str]:
        first, _ = distinct_pairs(trials.workload.index, trials.pair)
        return Counter(trials.workloads[code] for code in trials.workload.index[first].tolist())

    recorded_pairs, used_pairs = pair_counts(recorded), pair_counts(used)
    return [
        WorkloadProgress(
            workload=name,
            planned_pairs=planned[name].tasks * planned[name].repeats if name in planned else recorded_pairs[name],
            recorded_pairs=recorded_pairs[name],
            used_pairs=used_pairs[name],
            stopped_early=name in stopped,
        )
        for name in dict.fromkeys([*planned, *recorded.workloads])
    ]
