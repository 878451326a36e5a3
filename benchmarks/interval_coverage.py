"""How often each interval holds the true change."""

import numpy as np
from simulated_costs import NOISES, Targets, arguments, model_pairs, real_costs

from paircost.analysis.intervals import Units, change

KINDS = ("ratio", "paired-t")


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
        met = 92.5 <= mean[0] <= 97.5 and tenth[0] >= 89
        targets.check(met, f"{tasks} tasks, {pairs} pairs of models, mean / 10th / worst: {', '.join(figures)}")
    costs = real_costs(data / "plugin-repeats.csv")
    baseline = costs.pop("baseline")
    for arm, tasks in costs.items():
        population = np.array([[np.mean(baseline[task]), np.mean(tasks[task])] for task in tasks]).T
        ratio, paired_t = of_population(population, len(tasks), max(runs, 2_000), random)
        targets.check(ratio >= 89, f"plugin-repeats by task, {arm}: ratio {ratio:.1f}%, paired-t {paired_t:.1f}%")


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
    targets.finish()


if __name__ == "__main__":
    main()
