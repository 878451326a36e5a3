"""Forecast power against the share of simulated runs in which the report finds the saving."""

import numpy as np
from simulated_costs import NOISES, Targets, arguments, comparisons, frame_of, model_pairs, real_costs

from paircost.analysis.noise import Prior, assumed_noise
from paircost.analysis.power import SimulatedDesign
from paircost.plan.design import Design


def pool(random, runs, tasks, repeats):
    """The default assumption, run by run: sizes vary by 50%, the ratio by 25% and a task's runs by 25%."""

    def factor(spread, shape):
        return random.lognormal(0, np.sqrt(np.log1p(spread**2)), shape)

    means = factor(0.5, (runs, tasks, 1)) * factor(0.25 / np.sqrt(2), (2, runs, tasks, 1))
    return (means * factor(0.25, (2, runs, tasks, repeats))).reshape(2, runs, -1)


def prior_noise(costs, repeats=None):
    return Prior(frame_of(costs, repeats), ["0", "1"], Design()).noise("0", is_pool=repeats is not None)


def cases(options, runs, random):
    """A name, the noise that the forecast is given, fresh runs of the same kind, and their repeats."""
    yield "assumed, one task", assumed_noise(Design(), None), random.lognormal(0, 0.2462, (2, runs, 12)), None
    yield "assumed, a pool with 3 repeats", assumed_noise(Design(), 3), pool(random, runs, 20, 3), 3
    yield "prior of 2 repeats, plan of 5", prior_noise(pool(random, 1, 2_000, 2), 2), pool(random, runs, 12, 5), 5
    yield "prior of 5 repeats, plan of 1", prior_noise(pool(random, 1, 2_000, 5), 5), pool(random, runs, 30, 1), 1
    for name in ("skewed", "two clusters") if options.quick else NOISES:
        for pairs in (16,) if options.quick else (8, 30, 250):
            yield name, prior_noise(NOISES[name](random, (2, 1, 100_000))), NOISES[name](random, (2, runs, pairs)), None
    if options.data:
        costs = real_costs(options.data / "short-tasks.csv", key="workload")
        real = [
            ("short-tasks " + name, np.array([costs["plain"][name], costs["gateway"][name]]), 12)
            for name in ("json", "edit")
        ]
        models = model_pairs(options.data, random, 1 if options.quick else 4)
        real += [("two models", each, pairs) for each, pairs in zip(models, (20, 40, 100, 300), strict=False)]
        for name, population, pairs in real:
            level = population / population.mean(axis=1, keepdims=True)
            drawn = level[:, random.integers(level.shape[1], size=(runs, pairs))]
            yield name, prior_noise(population[:, None]), drawn, None


def check_size(name, runs, random, targets):
    noise = prior_noise(NOISES[name](random, (2, 1, 100_000)))
    for stopping, saving in (("fixed", 25), ("sequential", 30), ("fixed", 12)):
        pairs = SimulatedDesign(Design(stopping=stopping, success_rule="any-lower"), noise, 12).sized_for(saving).units
        costs = NOISES[name](random, (2, runs, pairs)) * [[[1]], [[1 - saving / 100]]]
        power = np.mean([row["verdict"] == "less" for row in comparisons(costs, stopping=stopping)])
        # With few pairs, one more is a large step in power.
        met = 0.75 <= power <= 0.85 + 1 / pairs
        targets.check(met, f"{name}, {stopping}: the {pairs} pairs advised for {saving}% find it in {power:.1%}")


def main():
    options, targets = arguments(__doc__), Targets()
    random = np.random.default_rng(options.seed)
    for name, noise, costs, repeats in cases(options, 2_000 if options.quick else 3_000, random):
        units = costs.shape[2] // (repeats or 1)
        for stopping in ("fixed", "sequential"):
            experiment = SimulatedDesign(
                Design(stopping=stopping, success_rule="any-lower"), noise, units, repeats or 1
            )
            saving = experiment.detectable_saving_pct() * (1 if stopping == "sequential" else 0.75)
            forecast = experiment.forecast(saving)
            rows = comparisons(costs * [[[1]], [[1 - saving / 100]]], repeats, stopping=stopping)
            power = np.mean([row["verdict"] == "less" for row in rows])
            targets.check(
                abs(power - forecast.power) <= 0.05,
                f"{name}, n={units}, {stopping}, saving {saving:.0f}%: forecast {forecast.power:.1%} in "
                f"{forecast.expected_units:.1f} units, simulated {power:.1%} in {np.mean([r['n'] for r in rows]):.1f}",
            )
    for name in ("skewed",) if options.quick else ("normal", "skewed", "tasks of many sizes"):
        check_size(name, 2_000, random, targets)
    targets.finish()


if __name__ == "__main__":
    main()
