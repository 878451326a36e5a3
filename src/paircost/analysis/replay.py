"""The plan's stopping rule, applied to trials in their order. A run, its report and `verify` all go through it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple

import numpy as np

from paircost.analysis.groups import Floats, Ints
from paircost.analysis.intervals import ALPHA
from paircost.analysis.looks import common_looks, interim_looks
from paircost.analysis.margin import look_levels
from paircost.analysis.race import PILOT_UNITS, Dropped, Outlook, Race
from paircost.analysis.row_layout import Levels
from paircost.analysis.sequential import alpha_with_looks, interval_alpha, stopping_units
from paircost.analysis.standing import Standing, standings
from paircost.analysis.trials import Matches, Trials
from paircost.plan.design import Design
from paircost.sources.registration import PlannedSize


class Round(NamedTuple):
    """The pairs between two looks."""

    last_pairs: dict[str, int]  # of each workload
    arms: frozenset[str] | None  # the candidates that run beside the baseline; None for all


@dataclass(frozen=True)
class Replay:
    """The trials that the rule would have run, and the levels to judge them at."""

    matches: Matches
    levels: Levels
    planned_units: Ints  # of each workload that has trials
    stops: Ints  # the units after which each stopped early, or 0
    weight: Floats  # of each comparison: a workload that stopped keeps its planned weight
    rounds: list[Round]  # the last is the one that is open, or that ended the run
    dropped: dict[str, Dropped] = field(default_factory=dict)

    @property
    def stopped(self) -> set[str]:
        return set(compress(self.matches.trials.workloads, self.stops))


class _Sizes(NamedTuple):
    """For each workload, those with trials first: its planned units, those that are in, and the pairs in one."""

    names: list[str]
    planned: Ints
    ready: Ints
    pairs_in_a_unit: Ints

    def round(self, units: Ints, arms: frozenset[str] | None = None) -> Round:
        return Round(dict(zip(self.names, (units * self.pairs_in_a_unit).tolist(), strict=True)), arms)


def replay(recorded: Trials, baseline: str, design: Design, planned: Mapping[str, PlannedSize]) -> Replay:
    """Apply the rule. With no `planned` sizes, the trials are taken as a whole plan."""
    sizes, count = _sizes(recorded, planned), recorded.workload.count
    matches = Matches.of(recorded, baseline, recorded.place)
    margin_levels = np.full(len(recorded.arms), ALPHA / max(len(set(recorded.arms) - {baseline}), 1))
    if design.stops_on_decisions:
        return _on_decisions(matches, baseline, design, sizes, margin_levels)
    units, stops = sizes.planned[:count], np.zeros(count, np.int64)
    alpha = interval_alpha(design, units, matches.workload.size)
    if design.stopping == "sequential":
        costs, successes = (matches.units(recorded.numbers(column)) for column in ("cost_usd", "success"))
        last = np.minimum(sizes.ready[:count], units - 1)
        stops = stopping_units(design, costs, successes, recorded.place, matches.workload, last, alpha)
    kept = np.where(stops, stops, units)
    if stops.any():
        trials = recorded.where(recorded.place < kept[recorded.workload.index])
        matches = Matches.of(trials, baseline, trials.place)
    weight, rounds = (units / kept)[matches.workload.index], [sizes.round(_next_own_looks(design, sizes, stops))]
    return Replay(matches, Levels(alpha, margin_levels), units, stops, weight, rounds)


def _next_own_looks(design: Design, sizes: _Sizes, stops: Ints) -> Ints:
    """Return the units that each workload may run before its next look, where each stops by itself."""
    if design.stopping == "fixed":
        return sizes.planned
    most = int(sizes.planned.max(initial=0))
    looks = np.array([*interim_looks(most), most])
    following = looks[np.minimum(np.searchsorted(looks, sizes.ready, "right"), len(looks) - 1)]
    stops = np.pad(stops, (0, len(following) - len(stops)))
    return np.where(stops, stops, np.minimum(following, sizes.planned))


def _sizes(recorded: Trials, planned: Mapping[str, PlannedSize]) -> _Sizes:
    names = list(dict.fromkeys([*recorded.workloads, *planned]))
    tasks, repeats = np.array([planned.get(name, (1, 1)) for name in names], np.int64).reshape(-1, 2).T
    in_a_unit, unstarted = np.where(tasks > 1, repeats, 1), (0, len(names) - recorded.workload.count)
    units = np.maximum(np.pad(recorded.unit_counts, unstarted), np.where(tasks > 1, tasks, repeats))
    if not planned:
        return _Sizes(names, units, units, in_a_unit)
    # A run takes a look only when every earlier pair is in.
    in_order = recorded.pair == recorded.workload.rank(recorded.pair) + 1
    unbroken = recorded.workload.max(np.where(in_order, recorded.pair, 0.0)).astype(np.int64)
    ready = np.where([name in planned for name in names], np.pad(unbroken, unstarted) // in_a_unit, units)
    return _Sizes(names, units, ready, in_a_unit)


def _on_decisions(every: Matches, baseline: str, design: Design, sizes: _Sizes, overall: Floats) -> Replay:
    """Look at all workloads together, until each arm is settled or has left the race."""
    recorded, margin = every.trials, design.success_margin_pct or 0
    looks = np.array(common_looks(sizes.planned.tolist()), np.int64)
    totals, planned = looks.sum(axis=1), sizes.planned[: recorded.workload.count]
    alpha = alpha_with_looks(design, np.full(len(planned), len(looks) - 1), every.workload.size)
    codes = {arm: code for code, arm in enumerate(recorded.arms) if arm != baseline}
    race = Race(list(codes)) if design.stopping == "race" else None
    used, units = np.zeros(len(recorded.arm), bool), dict.fromkeys(codes, 0)
    levels = Levels(alpha, np.zeros_like(overall))
    schedule: dict[str, dict[int, float]] = {arm: {} for arm in codes}  # each arm's level when it has so many units
    rounds: list[Round] = []
    standing: dict[str, Standing] = {}
    for number, look in enumerate(looks):
        running, in_pilot = list(race.running if race else codes), race is not None and not race.shares
        rounds.append(sizes.round(look, frozenset(running) if race and not in_pilot else None))
        is_last, is_open = number == len(looks) - 1, bool((sizes.ready < look).any())
        due = recorded.place >= (looks[number - 1][recorded.workload.index] if number else 0)
        if not is_open:
            due &= recorded.place < look[recorded.workload.index]
            if race and not in_pilot:
                race.make_way({recorded.arms[code] for code in np.unique(recorded.arm[due])}, standing)
                running = list(race.running)
        used |= due & ~np.isin(recorded.arm, [code for arm, code in codes.items() if arm not in running])
        made_way = [arm for arm in race.waiting if schedule[arm]] if race else []  # their looks pass all the same
        for arm in [*running, *made_way]:
            units[arm] += int(totals[number] - (totals[number - 1] if number else 0))
            if not schedule[arm] and (is_last or not in_pilot):
                own = tuple((totals[number:] - totals[number] + units[arm]).tolist())
                share = ALPHA * race.shares[arm] if race and race.shares else overall[codes[arm]]
                schedule[arm] = dict(zip(own, look_levels(own, float(share), margin), strict=True))
            levels.margin[codes[arm]] = schedule[arm].get(units[arm], 0)
        trials = recorded.where(used)
        matches = Matches.of(trials, baseline, trials.place)
        weight = planned[matches.workload.index] / np.maximum(matches.comparison.size, 1)
        if is_last or is_open:
            break
        standing = {recorded.arms[code]: each for code, each in standings(matches, design, levels, weight).items()}
        if race is None:
            if len(standing) == len(codes) and all(each.settled for each in standing.values()):
                break
        elif not in_pilot or (totals[number] >= PILOT_UNITS and len(standing) == len(codes)):
            if in_pilot:
                race.end_pilot(standing)
            outlooks = {
                arm: Outlook(units[arm] / max(schedule[arm]), alpha.min() / 2, ALPHA * race.shares[arm] / 2)
                for arm in race.running
            }
            race.advance(standing, outlooks)
            if not race.running:
                break
    stopped = not (is_last or is_open)
    stops = np.where(stopped & (look < sizes.planned), look, 0)[: len(planned)]
    return Replay(matches, levels, planned, stops, weight, rounds, race.dropped if race else {})
