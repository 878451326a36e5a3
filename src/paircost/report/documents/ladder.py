"""A fitted or replayed ladder as text and as JSON, with what to know before trusting its figures."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from paircost.analysis.ladder.choice import ROUNDING
from paircost.analysis.ladder.figures import Figures
from paircost.analysis.ladder.result import LadderResult
from paircost.finding import Finding
from paircost.plan.ladder import Ladder, Rung, StartRule
from paircost.report.blocks import Block, Formatters, Heading, Headline, Paragraph, Table
from paircost.report.byline import byline
from paircost.report.figures import NONE, dollars, share, span
from paircost.report.model import FORMAT_VERSION, REHEARSAL_MARK
from paircost.sources.frame import TrialFrame, counted
from paircost.util.wording import join_truncated, pluralize

_MOST_SINGLES = 5
_MOST_RUNGS_NAMED = 4
_FEW_TASKS = 30
_WHAT_IT_IS = "A ladder gives a task to one arm, and to the next rung only if that fails. Every try is paid for."
_ABOUT_PAIRS = ("unknown_cost", "unpaired_rows")  # a source's findings that a ladder replaces with its own


def ladder_json(frame: TrialFrame, result: LadderResult) -> dict[str, Any]:
    best = result.best_single
    return {
        "format_version": FORMAT_VERSION,
        "name": frame.name,
        "rehearsal": frame.rehearsal,
        "tasks": result.pool.size,
        "folds": result.folds,
        "target_success_rate": result.target,
        "target_met": result.target_met,
        "ladder": result.ladder.model_dump(exclude_none=True),
        "held_out": result.held_out,
        "best_single": {"arm": best, **(result.singles[best] if best else dict.fromkeys(result.held_out))},
        "hindsight": result.hindsight,
        "hindsight_all": result.hindsight_all,
        "as_run": result.as_run,
        "rungs": result.rungs,
        "features": [{"feature": name, "used": used} for name, used in result.features.items()],
        "singles": [{"arm": arm, **figures} for arm, figures in result.singles.items()],
        "frontier": [{"ladder": each.model_dump(exclude_none=True), **figures} for each, figures in result.frontier],
        "findings": [{"kind": each.kind, "message": each.message} for each in ladder_findings(frame, result)],
    }


def ladder_blocks(frame: TrialFrame, result: LadderResult) -> Iterator[Block]:
    mark = [REHEARSAL_MARK] * frame.rehearsal
    yield Heading(frame.name, 1, byline=byline(frame))
    yield from [*mark, _headline(result), Paragraph(_WHAT_IT_IS)]
    yield Heading("The ladder, on all the tasks", short="The ladder")
    yield from _rungs(result)
    if findings := list(ladder_findings(frame, result)):
        yield Heading("Findings", id="findings")
        yield from (Paragraph(finding.message, "item") for finding in findings)
    if result.alternatives:
        yield Heading("Ladders for other success rates", id="frontier", short="Other ladders")
        rows = [(one_line_summary(ladder), figures) for ladder, figures in result.alternatives]
        rows.append(("The chosen ladder", result.held_out))
        yield _table("Ladder", sorted(rows, key=lambda row: row[1]["success_rate"] or 0))
    yield from _comparison(result)
    yield from mark


def afterwards_blocks(frame: TrialFrame, result: LadderResult) -> list[Block]:
    """Return what a ladder would have done on an experiment's tasks, or nothing if none has more than one arm."""
    if all(len({rung.arm for rung in ladder.rungs}) == 1 for ladder, _ in result.frontier):
        return []
    return [
        Heading("What a ladder would cost", id="frontier", short="A ladder"),
        _headline(result),
        Paragraph(f"{_WHAT_IT_IS} This one was not run, but fitted to these trials afterwards."),
        *_rungs(result),
        *(Paragraph(finding.message, "item") for finding in ladder_findings(frame, result)),
    ]


def refit_blocks(result: LadderResult) -> list[Block]:
    """Return whether a grind's ladder could be cheaper, or nothing if too many tasks are part of the way up it."""
    if not result.as_run or result.as_run["success_rate"] is None:
        return []
    heading = Heading("Would another ladder cost less?", id="frontier", short="Other ladders")
    ran = f"On the {pluralize(result.pool.size, 'task')} tried, the ladder that ran {_outcome(result.as_run)}."
    if not refit_pays(result):
        return [heading, Paragraph(f"{ran} No change to it clearly saves money at that rate.")]
    refit = f"Refitted to this record as below, it {_outcome(result.held_out)}. That is a replay, and was not run."
    return [heading, Paragraph(f"{ran} {refit}"), *_rungs(result)]


def refit_pays(result: LadderResult) -> bool:
    saving = _saving(result.held_out, result.as_run) if result.as_run else None
    return result.ladder != result.pool.climbed and saving is not None and saving > ROUNDING


def _saving(ladder: Figures, other: Figures) -> float | None:
    """The share of the other's cost per success that the ladder saves, where the record shows both."""
    usd, other_usd = ladder["usd_per_success"], other["usd_per_success"]
    return None if usd is None or not other_usd or other["unknown_share"] else 1 - usd / other_usd


def _headline(result: LadderResult) -> Headline:
    tasks, best, ladder = pluralize(result.pool.size, "task"), result.best_single, result.held_out
    where = f"On {tasks}, each held out of the fit," if result.folds else f"Replayed on {tasks},"
    outcome = f"{where} the ladder {_outcome(ladder)}"
    if best is None:
        return Headline.of(outcome)
    single, judged = result.singles[best], all(each["success_rate"] is not None for each in result.singles.values())
    alone = f"The best single arm{'' if judged else ' that can be judged'}, {best}, {_outcome(single)}."
    if result.folds and result.ladder == Ladder(rungs=[Rung(arm=best)]):
        return Headline.of(f"No ladder clearly beats {best} alone", alone)
    saving = _saving(ladder, single)
    if saving is None or ladder["unknown_share"] or abs(saving) < 0.005:
        return Headline.of(outcome, alone)
    claim = f"A success costs {abs(saving):,.0%} {'less' if saving > 0 else 'more'} with the ladder than with {best}"
    points = round(100 * ((ladder["success_rate"] or 0) - (single["success_rate"] or 0)), 1)
    if points < 0 or (points > 0 and saving < 0):
        joint = "and" if points < 0 and saving < 0 else "but"
        claim += f", {joint} the success rate is {abs(points):.1f} points {'higher' if points > 0 else 'lower'}"
    return Headline.of(claim, f"{outcome}. {alone}")


def _outcome(figures: Figures) -> str:
    if figures["success_rate_range"][1] == 0:
        return "solves none"
    return f"solves {_rate(figures, 'at least ')} for {_cost(figures, 'at most ')} a success"


def _rungs(result: LadderResult) -> Iterator[Block]:
    ladder = result.ladder
    figures: Formatters = {
        "Tries": lambda use: str(use["tries"]),
        "Tasks": lambda use: f"{use['reached']:,.1f}".removesuffix(".0"),
        "Solves": lambda use: f"{use['solved']:,.1f}".removesuffix(".0"),
        "Cost": lambda use: dollars(use["cost_usd"]),
        "$/success": lambda use: dollars(use["cost_usd"] / use["solved"] if use["solved"] else None),
    }
    if all(rung.tries == 1 for rung in ladder.rungs):
        figures = {name: show for name, show in figures.items() if name != "Tries"}
    uses = [{**use, "tries": rung.tries} for use, rung in zip(result.rungs, ladder.rungs, strict=True)]
    yield Table.of(uses, {"Rung": [rung.arm + " (with the draft)" * rung.draft for rung in ladder.rungs]}, figures)
    rules = [f"{_condition(rule)} starts on {rule.arm}." for rule in ladder.start]
    rules += [f"A miss at distance ≤ {rule.distance_at_most:g} goes to {rule.arm}." for rule in ladder.handover]
    if unused := [name for name, used in result.features.items() if not used]:
        rules.append(f"Not used, for no clear gain on held-out tasks: {', '.join(unused)}.")
    yield from (Paragraph(rule, "item") for rule in rules)


def _condition(rule: StartRule) -> str:
    if rule.one_of is not None:
        return f"{rule.feature} {join_truncated(rule.one_of)}"
    limits = [f"{sign} {limit:.15g}" for sign, limit in ((">", rule.above), ("≤", rule.at_most)) if limit is not None]
    return f"{rule.feature} {' and '.join(limits)}"


def _comparison(result: LadderResult) -> Iterator[Block]:
    by_rate = sorted(result.singles, key=lambda arm: -result.singles[arm]["success_rate_range"][0])
    shown = {*by_rate[:_MOST_SINGLES], result.best_single, *(rung.arm for rung in result.ladder.rungs)}
    arms = [(arm, result.singles[arm]) for arm in by_rate if arm in shown]
    part = f" ({len(arms)} of {len(by_rate):,})" if len(arms) < len(by_rate) else ""
    yield Heading(f"Beside each arm alone{part}", short="Each arm alone")
    ran = [("The ladder that ran", result.as_run)] if result.as_run and result.ladder != result.pool.climbed else []
    yield _table("Choice", [("The ladder", result.held_out), *ran, *arms], interval=True)
    if (floor := result.hindsight)["usd_per_success"]:
        yield Paragraph(
            "For scale only: someone who knew each task's cheapest solver beforehand, and paid for no failure, "
            f"would spend {_cost(floor)} a success to solve {_rate(floor)}."
        )


def _table(label: str, rows: list[tuple[str, Figures]], interval: bool = False) -> Table:
    columns: dict[str, Callable[[Figures], str]] = {"Success": _rate, "$/success": _cost}
    if interval:
        columns["95% interval"] = lambda figures: span(figures["usd_per_success_interval"], dollars)
    return Table.of([figures for _, figures in rows], {label: [name for name, _ in rows]}, columns)


def _rate(figures: Figures, at_least: str = "≥") -> str:
    low, high = figures["success_rate_range"]
    if figures["success_rate"] is None:
        return span([low, high], share) if low < high else share(low)
    return at_least * (figures["unknown_share"] > 0 and low < high) + share(figures["success_rate"])


def _cost(figures: Figures, at_most: str = "≤") -> str:
    low, high = figures["usd_per_success_range"]
    if figures["success_rate"] is None:
        return NONE if low is None else f"{dollars(low)} or more" if high is None else span([low, high], dollars)
    bounded = figures["unknown_share"] > 0 and figures["usd_per_success"] is not None
    return at_most * bounded + dollars(figures["usd_per_success"])


def one_line_summary(ladder: Ladder) -> str:
    rungs = [rung.arm + f" ×{rung.tries}" * (rung.tries > 1) for rung in ladder.rungs]
    rest = len(rungs) - _MOST_RUNGS_NAMED
    order = " > ".join(rungs[:_MOST_RUNGS_NAMED] + [f"{rest} more"] * (rest > 0))
    rules = {"start rule": len(ladder.start), "handover rule": len(ladder.handover)}
    return ", ".join([order, *(pluralize(number, kind) for kind, number in rules.items() if number)])


def ladder_findings(frame: TrialFrame, result: LadderResult) -> Iterator[Finding]:
    skipped = (*_ABOUT_PAIRS, "duplicate_rows") if result.pool.climbed and frame.recording else _ABOUT_PAIRS
    yield from _target(result)
    yield from _no_gain(result)
    yield from _not_judged(result)
    yield from _gaps(frame, result)
    yield from (finding for finding in frame.findings if finding.kind not in skipped)
    pool, ladder = result.pool, result.ladder
    if fresh := [rung.arm for rung in ladder.rungs if rung.draft and not pool.drafts.used_by(pool.places[rung.arm])]:
        message = f"No recorded try of {join_truncated(fresh)} was handed a draft: the figures are without one."
        yield Finding("draft_not_recorded", message)
    if ladder.handover and all(np.isnan(tries.distance).all() for tries in pool.arms):
        yield Finding("no_distances", "No trial has a `distance`, so the handover rules never apply.")
    ranges = {rule.feature.lower() for rule in ladder.start if rule.one_of is None}
    if texts := [each.name for name, each in pool.features.items() if name in ranges and each.numbers is None]:
        message = f"Some values of {join_truncated(texts)} are not plain numbers, and match no range."
        yield Finding("not_a_number", message)
    if result.folds and pool.size < _FEW_TASKS:
        message = f"With {pluralize(pool.size, 'task')}, another sample could well give another ladder."
        yield Finding("few_tasks", message)


def _target(result: LadderResult) -> Iterator[Finding]:
    if result.target is None or result.target_met is not False:
        return
    if result.out_of_reach and result.highest_rate is not None:
        message = f"No ladder reaches {share(result.target)}: the most is {share(result.highest_rate)}."
        yield Finding("target_out_of_reach", message)
    else:
        where = " on held-out tasks" * bool(result.folds)
        yield Finding("target_missed", f"The ladder falls short of the target of {share(result.target)}{where}.")


def _no_gain(result: LadderResult) -> Iterator[Finding]:
    if (arm := result.best_single) is None or result.held_out["unknown_share"]:
        return
    ladder, single = result.held_out["usd_per_success"], result.singles[arm]["usd_per_success"]
    if ladder and single and ladder > single * (1 + ROUNDING):
        yield Finding("no_gain", f"A success costs less with {arm} alone than with the ladder.")


def _not_judged(result: LadderResult) -> Iterator[Finding]:
    pool = result.pool
    partial = [
        f"{tries.arm} ({np.count_nonzero(tries.task.size):,})"
        for tries in pool.arms
        if not tries.likely_untried and not tries.task.size.all()
    ]
    if partial:
        message = (
            f"Only some of the {pool.size:,} tasks were tried by {join_truncated(partial)}, and a rate on those is "
            "no rate on all. Such an arm alone, or on an earlier rung than it ran, is not judged: it is only bounded, "
            "and a ladder is fitted by its worst case."
        )
        if result.folds and pool.selected.any():
            message += " The default target is the most that a single arm could have solved."
        yield Finding("not_judged", message + " A paired `run` on a sample of the tasks would settle it.")
    if handed := [tries.arm for index, tries in enumerate(pool.arms) if (pool.drafts.author[index] >= 0).any()]:
        message = f"Not judged: {join_truncated(handed)} without the rungs whose drafts were handed to it."
        yield Finding("not_judged", message)
    if unknown := result.held_out["unknown_share"]:
        message = f"On {share(unknown)} of the tasks the ladder needs a try or a cost that is not on record"
        yield Finding("bounded", f"{message}. The worst case is a failure at the arm's highest recorded cost.")


def _gaps(frame: TrialFrame, result: LadderResult) -> Iterator[Finding]:
    pool = result.pool
    if pool.left_out:
        message = f"Left out, with no trial that has both a result and a cost: {join_truncated(pool.left_out)}."
        yield Finding("arms_left_out", message)
    on_ladder = [pool.arms[pool.places[rung.arm]] for rung in result.ladder.rungs]
    if blanks := {tries.arm: blank for tries in pool.arms if (blank := int(np.isnan(tries.cost).sum()))}:
        used = sum(blanks.get(tries.arm, 0) for tries in on_ladder)
        costs = f"{pluralize(sum(blanks.values()), 'cost')} of {pluralize(len(blanks), 'arm')}"
        treated = "Each is estimated, or where an arm has many, taken at its highest."
        yield Finding("unknown_cost", f"{costs} left blank, {used:,} on this ladder. {treated}")
    if untried := sum(int((tries.task.size == 0).sum()) for tries in pool.arms if tries.likely_untried):
        message = f"{pluralize(untried, 'scattered result')} missing or unscored"
        yield Finding("estimated_results", f"{message}: estimated from the arm's skill and the task's difficulty.")
    elif unscored := int(np.sum(counted(frame.columns) & np.isnan(frame.columns["success"]))):
        message = f"Left out, as neither success nor failure: {pluralize(unscored, 'unscored trial')}."
        yield Finding("unscored", message)
    low, high = map(dollars, result.held_out["usd_per_success_range"])
    if low != high and not result.held_out["unknown_share"]:
        message = f"With every estimate at its best or worst, a success costs {low} to {high}."
        yield Finding("estimates_matter", message)
