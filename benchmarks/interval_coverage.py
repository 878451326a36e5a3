"""How often each interval holds the true change, and how wide it is when all but a few tasks save."""

import numpy as np
from simulated_costs import NOISES, Targets, arguments, model_pairs, real_costs

from paircost.analysis.intervals import Units, change

KINDS = ("ratio", "ratio-v1", "paired-t")


def coverage(costs, truth_pct):
    """For each interval: the percentage of runs in which it holds the truth."""
    estimates = [change(Units.of_rows(*costs), kind) for kind in KINDS]
    return [100 * np.mean((each.low <= truth_pct) & (truth_pct <= each.high)) for each in estimates]


def of_population(population, tasks, runs, random):
    drawn = population[:, random.integers(population.shape[1], size=(runs, tasks))]
    return coverage(drawn, 100 * (population[1].sum() / population[0].sum() - 1))


def on_real_costs(data, runs, pairs, random, targets):
    for tasks in (20, 8, 60):
        found = np.array([of_population(each, tasks, runs, random) for each in model_pairs(data, random, pairs)])
        mean, tenth, worst = found.mean(axis=0), np.quantile(found, 0.1, axis=0), found.min(axis=0)
        figures = [f"{kind} {mean[at]:.1f}% / {tenth[at]:.1f}% / {worst[at]:.1f}%" for at, kind in enumerate(KINDS)]
        met = 92.5 <= mean[0] <= 97.5 and tenth[0] >= 92
        targets.check(met, f"{tasks} tasks, {pairs} pairs of models, mean / 10th / worst: {', '.join(figures)}")
    costs = real_costs(data / "plugin-repeats.csv")
    baseline = costs.pop("baseline")
    for arm, tasks in costs.items():
        population = np.array([[np.mean(baseline[task]), np.mean(tasks[task])] for task in tasks]).T
        found = of_population(population, len(tasks), max(runs, 2_000), random)
        shown = [f"{kind} {held:.1f}%" for kind, held in zip(KINDS, found, strict=True)]
        targets.check(found[0] >= 89, f"plugin-repeats by task, {arm}: {', '.join(shown)}")


def with_ties(runs, random, targets):
    """Most tasks save 73% to 87%, and the others cost the same in both arms."""
    for tasks, ties, sigma in ((6, 1, 0.45), (7, 1, 0.45), (10, 2, 0.45), (7, 1, 0.9)):
        baseline, ratio = random.lognormal(0, sigma, (runs, tasks)), random.uniform(0.13, 0.27, (runs, tasks))
        ratio[:, :ties] = 1
        highs = [change(Units.of_rows(baseline, baseline * ratio), kind).high for kind in KINDS]
        less, tripling = 100 * np.mean([(high < 0, high >= 200) for high in highs], axis=2).T
        shown = [f"{kind} {less[at]:.0f}% / {tripling[at]:.0f}%" for at, kind in enumerate(KINDS)]
        targets.check(
            less[0] > less[1] and tripling[0] < tripling[1],
            f"{ties} of {tasks} tie, log sizes spread by {sigma}, `less` / allows a tripling: {', '.join(shown)}",
        )


def main():
    options, targets = arguments(__doc__), Targets()
    random = np.random.default_rng(options.seed)
    runs, pairs = (500, 60) if options.quick else (2_000, 200)
    if options.data:
        on_real_costs(options.data, runs, pairs, random, targets)
    for name, noise in NOISES.items():
        sizes = (5, 20, 100)
        found = np.array([coverage(noise(random, (2, 5 * runs, n)) * [[[1]], [[0.4]]], -60) for n in sizes])
        shown = [f"{kind} {' / '.join(f'{held:.1f}%' for held in found[:, at])}" for at, kind in enumerate(KINDS)]
        targets.check(found[:, 0].min() >= 92.5, f"{name}, a 60% saving, 5 / 20 / 100 pairs: {', '.join(shown)}")
    with_ties(5 * runs, random, targets)
    targets.finish()


if __name__ == "__main__":
    main()
