"""What `check` says about the savings that a plan can detect, and the pairs that a decision needs."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from decimal import Decimal
from functools import cache

from paircost.analysis.decision_power import SimulatedStudy
from paircost.analysis.intervals import ALPHA, units_to_show_margin
from paircost.analysis.margin import fewest_units
from paircost.analysis.more_pairs import WANTED_POWER
from paircost.analysis.noise import ASSUMED_SIZE_SPREAD_PCT, FEWEST_PRIOR_UNITS, Prior, assumed_noise
from paircost.analysis.power import SimulatedDesign
from paircost.analysis.race import shares_by_rank
from paircost.plan.design import Design, Stopping
from paircost.plan.loading import LoadedPlan
from paircost.report.blocks import Block, Heading, Paragraph, Table
from paircost.report.figures import NONE, dollars
from paircost.sources.frame import TrialFrame
from paircost.util.wording import join_truncated, pluralize

_MOSTLY_RUN_NOISE = 0.8  # a share of the variance
_SHARES_DIFFERING = (0, 0.05, 0.2)  # two strong models differ on about a fifth of SWE-bench


def power_blocks(
    loaded: LoadedPlan, usd_per_pair: Mapping[str, Decimal | float | None], frame: TrialFrame | None = None
) -> list[Block]:
    """Describe what the plan can detect. `usd_per_pair` is each workload's expected cost of a pair, where known."""
    design = loaded.plan.design
    prior = Prior(frame, _prior_arms(loaded, frame), design) if frame else None
    experiments, target = _experiments(loaded, prior), design.target_saving_pct
    pools = [name for name in experiments if len(loaded.tasks[name]) > 1]
    detects = cache(_detects)  # workloads of one size share one experiment when its noise is assumed
    if design.success_rule == "margin":
        sizing = _for_a_decision(design, experiments, usd_per_pair, prior.share_differing if prior else None)
    else:
        sizing = _for_each_workload(design, experiments, usd_per_pair, pools)
    return [
        Heading("What this plan can detect"),
        Table(
            ["Workload", "Pairs", f"Saving found {WANTED_POWER:.0%} of the time", f"Chance to find {target:g}%"],
            [[name, f"{loaded.pairs(name):,}", *detects(each)] for name, each in experiments.items()],
        ),
        *sizing,
        *(Paragraph(_tasks_or_repeats(name, experiments[name])) for name in pools),
        *map(Paragraph, _noise_notes(design, experiments, pools, frame)),
    ]


def _for_a_decision(
    design: Design,
    experiments: Mapping[str, SimulatedDesign],
    usd_per_pair: Mapping[str, Decimal | float | None],
    measured: float | None,
) -> Iterator[Block]:
    study, margin = SimulatedStudy(design, list(experiments.values())), design.success_margin_pct or 0
    planned, costs = sum(study.planned_units), [usd_per_pair.get(name) for name in experiments]
    usd = sum(float(cost or 0) * each.units * each.repeats for cost, each in zip(costs, study.workloads, strict=True))
    is_race = design.stopping == "race"
    cases = {f"{share:.0%}": share for share in _SHARES_DIFFERING}
    if measured is not None:
        cases = {f"{measured:.0%}, as in the prior": measured}

    def needs(differing: float) -> list[str]:
        if (units := study.units_needed(differing)) is None:
            return ["too many", NONE, NONE]
        used = study.forecast(differing, [units]).expected_units
        pairs = (f"{each * study.pairs_in_a_unit:,.0f}" for each in (units, used))
        return [*pairs, NONE if None in costs else dollars(usd * (units if is_race else used) / planned)]

    yield Paragraph(
        f"To switch, all workloads together must show a saving and rule out a loss of {margin:g} points of success. "
        f"For an arm that saves {design.target_saving_pct:g}% and is as good, that depends on how often just one "
        "side of a pair succeeds:"
    )
    cost = "Cost, at most" if is_race else "Cost"
    yield Table(
        ["Pairs that differ", "Chance to switch", f"Pairs for {WANTED_POWER:.0%}", "Used on average", cost],
        [
            [name, _chance(study.forecast(each, study.planned_units).power), *needs(each)]
            for name, each in cases.items()
        ],
    )
    arms = study.workloads[0].treatments
    if (fewest := fewest_units(margin, ALPHA * (shares_by_rank(arms)[0] if is_race else 1 / arms))) > planned:
        yield Paragraph(
            f"This plan can never decide to switch. Even with no failure, a success margin of {margin:g} points needs "
            f"at least {fewest:,} pairs or tasks in all, and the plan has {planned:,}.",
            "strong",
        )


def _for_each_workload(
    design: Design,
    experiments: Mapping[str, SimulatedDesign],
    usd_per_pair: Mapping[str, Decimal | float | None],
    pools: list[str],
) -> Iterator[Block]:
    sized = cache(_sized)

    def needs(name: str, stopping: Stopping) -> list[str]:
        if (pairs := sized(experiments[name], stopping)) is None:
            return ["too many", NONE] if stopping == "fixed" else ["too many", NONE, NONE]
        usd = usd_per_pair.get(name)
        cost = NONE if usd is None else dollars(float(usd) * pairs[1])
        return [f"{pairs[0]:,}", cost] if stopping == "fixed" else [f"{pairs[0]:,}", f"{pairs[1]:,.0f}", cost]

    target = design.target_saving_pct
    yield Paragraph(f"Measured pairs needed to find a {target:g}% saving {WANTED_POWER:.0%} of the time:")
    yield Table(
        ["Workload", "Fixed", "Cost", "Sequential, at most", "On average", "Cost"],
        [[name, *needs(name, "fixed"), *needs(name, "sequential")] for name in experiments],
    )
    yield from map(Paragraph, _margin_warnings(design, experiments, pools))


def _experiments(loaded: LoadedPlan, prior: Prior | None) -> dict[str, SimulatedDesign]:
    plan = loaded.plan
    assumed = cache(lambda repeats: assumed_noise(plan.design, repeats))
    experiment = cache(
        lambda noise, units, repeats: SimulatedDesign(plan.design, noise, units, repeats, len(plan.arms) - 1)
    )
    experiments = {}
    for name, tasks in loaded.tasks.items():
        is_pool = len(tasks) > 1
        repeats = loaded.pairs_in_a_unit(name)
        noise = (prior and prior.noise(name, is_pool)) or assumed(repeats if is_pool else None)
        experiments[name] = experiment(noise, loaded.pairs(name) // repeats, repeats)
    return experiments


def _prior_arms(loaded: LoadedPlan, frame: TrialFrame) -> list[str]:
    """Return the plan's arms by their names in the prior. Other tools' results name an arm after its model."""
    known = set(frame.columns["arm"].tolist())
    return [name if name in known else loaded.plan.arms[name].model or name for name in loaded.plan.arm_order]


def _detects(experiment: SimulatedDesign) -> list[str]:
    power = experiment.forecast(experiment.design.target_saving_pct).power
    return [_smallest_saving(experiment), _chance(power)]


def _chance(power: float) -> str:
    return f"{power:.0%}" if power < 0.99 else "over 99%"


def _smallest_saving(experiment: SimulatedDesign) -> str:
    saving = experiment.detectable_saving_pct()
    return "none" if saving is None else f"{saving}%"


def _sized(experiment: SimulatedDesign, stopping: Stopping) -> tuple[int, float] | None:
    """Return the pairs to plan and the pairs used on average, or None if too many are needed."""
    design = experiment.design.model_copy(update={"stopping": stopping})
    sized = replace(experiment, design=design).sized_for(design.target_saving_pct)
    if sized is None:
        return None
    return sized.units * sized.repeats, sized.forecast(design.target_saving_pct).expected_units * sized.repeats


def _tasks_or_repeats(name: str, experiment: SimulatedDesign) -> str:
    tasks = _smallest_saving(replace(experiment, units=2 * experiment.units))
    repeats = _smallest_saving(replace(experiment, repeats=2 * experiment.repeats))
    noise = experiment.noise
    run_share = 1 - (1 - noise.run_share) / noise.variance_factor(experiment.repeats)
    repeats_pay = run_share > _MOSTLY_RUN_NOISE
    advice = "repeats buy nearly as much as tasks" if repeats_pay else "more tasks buy more than more repeats"
    guess = "" if noise.run_share_measured else ", if the assumed spread from run to run is right"
    return (
        f"{name}: {advice}{guess}. For the same money, the smallest saving found is {tasks} with twice the tasks, "
        f"and {repeats} with twice the repeats."
    )


def _margin_warnings(design: Design, experiments: Mapping[str, SimulatedDesign], pools: list[str]) -> Iterator[str]:
    margin = design.success_margin_pct
    for name, experiment in experiments.items():
        if margin and (needed := units_to_show_margin(margin, experiment.alpha)) > experiment.units:
            units = pluralize(needed, "task" if name in pools else "pair")
            needs = f"even with no failure, a success margin of {margin:g} points needs at least {units}"
            yield f"{name}: {needs}. The plan has {experiment.units:,}."


def _noise_notes(
    design: Design, experiments: Mapping[str, SimulatedDesign], pools: list[str], prior: TrialFrame | None
) -> Iterator[str]:
    measured = {name: len(each.noise.arm) for name, each in experiments.items() if each.noise.from_prior}
    assumed = [name for name in experiments if name not in measured]
    if prior and measured:
        listed = join_truncated(
            f"{name} ({pluralize(n, 'task' if name in pools else 'pair')})" for name, n in measured.items()
        )
        yield f"The noise is that of {prior.name}, for {listed}. A small prior gives a rough and hopeful forecast."
    if assumed:
        text = f"a task's cost varies by {design.assume_run_spread_pct:g}% from run to run (assume_run_spread_pct)"
        if set(assumed) & set(pools):
            text += (
                f", the ratio between arms by {design.assume_task_spread_pct:g}% from task to task "
                f"(assume_task_spread_pct), and the tasks' sizes by {ASSUMED_SIZE_SPREAD_PCT}%"
            )
        if prior:
            lack = f"{prior.name} has fewer than {FEWEST_PRIOR_UNITS} pairs or tasks that match"
            yield f"For {join_truncated(assumed)}, {lack}, so this assumes that {text}."
        else:
            yield f"This assumes that {text}. --prior-from takes the noise from earlier results."
