"""How often a decision is wrong, how soon it comes, and what a race costs beside the full grid."""

import csv

import numpy as np
from simulated_costs import Targets, arguments

import paircost
from paircost.analysis.analyse import Choices, analyse
from paircost.report.model import recommended
from paircost.report.sections.decisions import decisions_of
from paircost.sources.frame import TrialFrame


def study(costs, successes, stopping, workloads=1):
    """Analyse (arms, tasks) matrices, whose first arm is the baseline. Return the decisions and the analysis."""
    arm, task = (index.ravel() for index in np.indices(costs.shape))
    names = np.arange(max(costs.shape)).astype(str).astype(object)
    columns = {
        "workload": names[task % workloads],
        "task": names[task],
        "arm": names[arm],
        "role": np.full(costs.size, "measured", dtype=object),
        "pair": task // workloads + 1,
        "valid": np.ones(costs.size, dtype=bool),
        "cost_usd": costs.ravel(),
        "success": successes.ravel().astype(float),
    }
    analysis = analyse(TrialFrame(columns, "simulated"), Choices(baseline="0", stopping=stopping))
    return decisions_of(analysis), analysis


def made_up(random, arms, pairs, gained, lost):
    """Arms at about half the baseline's cost, each of which gains and loses these shares of the pairs."""
    rate = max(0.7, 1 - 3 * gained)
    baseline, luck = random.random(pairs) < rate, random.random((arms, pairs))
    others = np.where(baseline, luck >= lost / rate, luck * (1 - rate) < gained)
    costs = random.lognormal(0, 0.3, (arms + 1, pairs)) * np.array([1, *np.linspace(0.5, 0.3, arms)])[:, None]
    return costs, np.vstack([baseline, others])


def check_rate(targets, name, wrong, runs, draw, rules, workloads=1):
    rates = [
        np.mean([any(each["decision"] == wrong for each in study(*draw(), rule, workloads)[0]) for _ in range(runs)])
        for rule in rules
    ]
    shown = ", ".join(f"{rule} {rate:.1%}" for rule, rate in zip(rules, rates, strict=True))
    targets.check(max(rates) <= 0.05 + 2.5 * np.sqrt(0.05 * 0.95 / runs), f"false {wrong}, {name}: {shown}")


def on_made_up_results(runs, quick, random, targets):
    both = "fixed", "sequential"
    edges = [(1, 60, 0, 1), (1, 120, 0.02, 6), (1, 200, 0.1, 1), (11, 200, 0.1, 1), (11, 100, 0, 1)]
    for arms, pairs, gained, workloads in edges[::3] if quick else edges:
        name = f"{arms} at the margin's edge, {pairs} pairs in {workloads}, {gained:.0%} gained"
        draw = lambda a=arms, p=pairs, g=gained: made_up(random, a, p, g, g + 0.1)  # noqa: E731
        check_rate(targets, name, "switch", runs, draw, ("fixed", "race") if arms > 1 else both, workloads)
    equals = [(120, 6), (12, 1), (200, 1), (300, 30)]
    for pairs, workloads in equals[:1] if quick else equals:
        name = f"an arm as good, {pairs} pairs in {workloads}, 20% differ"
        check_rate(targets, name, "keep", runs, lambda p=pairs: made_up(random, 1, p, 0.1, 0.1), both, workloads)


def swebench(data):
    """The costs and the successes of each model on each task."""
    with (data / "swebench-34-models.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    arm, task = (np.unique([row[key] for row in rows], return_inverse=True)[1] for key in ("arm", "task"))
    costs, successes = np.full((2, arm.max() + 1, task.max() + 1), np.nan)
    costs[arm, task], successes[arm, task] = (
        [float(row[key] or "nan") for row in rows] for key in ("cost_usd", "success")
    )
    return costs, successes


def on_real_results(costs, successes, runs, random, targets):
    mean, rate = np.nanmean(costs, axis=1), np.nanmean(successes, axis=1)
    cheaper, loss = mean[None] < 0.8 * mean[:, None], rate[:, None] - rate[None]

    def draw(which, shuffled=False, tasks=200):
        arms, drawn = random.choice(np.argwhere(cheaper & which)), random.integers(costs.shape[1], size=tasks)
        outcomes = successes[arms][:, drawn]
        return costs[arms][:, drawn], random.permuted(outcomes, axis=0) if shuffled else outcomes

    both, close = ("fixed", "sequential"), abs(loss) < 0.1
    name = "SWE-bench models that lose 10 to 12 points"
    check_rate(targets, name, "switch", runs, lambda: draw((loss >= 0.1) & (loss < 0.12)), both)
    check_rate(targets, "SWE-bench models with their successes shuffled", "keep", runs, lambda: draw(close, True), both)
    found = [[study(*drawn, rule) for rule in both] for drawn in (draw(loss <= 0, tasks=300) for _ in range(runs))]
    switched = np.mean([[decisions[0]["decision"] == "switch" for decisions, _ in each] for each in found], axis=0)
    used = np.mean([analysis.workloads[0]["used_pairs"] for _, (_, analysis) in found]) / 300
    targets.check(
        used <= 0.5 and switched[1] >= switched[0] - 0.05,
        f"a cheaper SWE-bench model that is as good, 300 tasks: fixed switches in {switched[0]:.0%}, "
        f"sequential in {switched[1]:.0%} with {used:.0%} of the pairs",
    )


def races(costs, successes, draws, shuffled, random, targets):
    mean, found = np.nanmean(costs, axis=1), []
    for _ in range(draws):
        arms = sorted(random.choice(len(costs), 12, replace=False), key=lambda arm: -mean[arm])
        tasks = random.permutation(costs.shape[1]) if shuffled else np.arange(costs.shape[1])
        (of_grid, grid), (of_race, race) = (
            study(costs[arms][:, tasks], successes[arms][:, tasks], rule) for rule in ("fixed", "race")
        )
        grid_pick, race_pick = (mean[arms[int(recommended(each, "0") or 0)]] for each in (of_grid, of_race))
        found.append((race.used_spend_usd / grid.used_spend_usd, race_pick <= 1.1 * grid_pick))
    share, near = np.transpose(found)
    targets.check(
        share.mean() <= 1 / 6 and near.mean() >= 0.9,
        f"{draws} races of 12 models, tasks {'shuffled' if shuffled else 'in order'}: {share.mean():.1%} of the grid "
        f"(median {np.median(share):.1%}, 90th percentile {np.quantile(share, 0.9):.1%}), "
        f"and a pick within 1.1 times the grid's in {near.mean():.1%}",
    )


def main():
    options, targets = arguments(__doc__), Targets()
    random, runs = np.random.default_rng(options.seed), 100 if options.quick else 1_000
    if options.data:
        result = paircost.compare(options.data / "short-tasks.csv", baseline="plain", stopping="sequential")
        (decision,) = result.decisions
        met = decision["decision"] == "switch" and decision["pairs"] <= 44
        targets.check(met, f"short-tasks: {decision['decision']} after {decision['pairs']} of 88 pairs")
        matrices = swebench(options.data)
        for shuffled in (True,) if options.quick else (True, False):
            races(*matrices, 150 if options.quick else 500, shuffled, random, targets)
        on_real_results(*matrices, runs, random, targets)
    on_made_up_results(runs, options.quick, random, targets)
    targets.finish()


if __name__ == "__main__":
    main()
