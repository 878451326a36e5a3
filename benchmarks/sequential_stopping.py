"""The pairs that sequential stopping saves, and how often either design gives a false verdict."""

import numpy as np
from simulated_costs import NOISES, Targets, arguments, comparisons, frame_of, real_costs

import paircost

ALONE = {"stopping": "sequential", "success_rule": "any-lower"}  # each workload stops on its own cost


def on_short_tasks(data, runs, random, targets):
    trials = paircost.load(data / "short-tasks.csv")
    fixed = paircost.compare(trials, baseline="plain", interval="paired-t").comparisons
    for interval in ("ratio", "paired-t"):
        rows = paircost.compare(trials, baseline="plain", interval=interval, **ALONE).comparisons
        same = [row["verdict"] for row in rows] == [row["verdict"] for row in fixed]
        used = sum(row["n"] for row in rows)
        targets.check(same and used <= 44, f"short-tasks, {interval}: same verdicts {same}, in {used} of 88 pairs")
    costs, used = real_costs(data / "short-tasks.csv", key="workload"), 0
    for workload, plain in costs["plain"].items():
        pairs = np.array([plain, costs["gateway"][workload]])
        orders = random.permuted(np.tile(np.arange(len(plain)), (runs, 1)), axis=1)
        used += np.mean([row["n"] for row in comparisons(pairs[:, orders], stopping="sequential")])
    targets.check(used <= 44, f"short-tasks in random orders: {used:.1f} pairs on average")


def shuffled_labels(data, runs, random):
    """Each task's costs dealt at random to the two arms: as a pool of tasks, and as one task repeated."""
    first, second = real_costs(data / "near-null-repeats.csv").values()
    tasks = np.array([first[task] + second[task] for task in first])
    dealt = random.permuted(np.tile(tasks, (runs, 1, 1)), axis=2).reshape(runs, len(tasks), 2, -1).transpose(2, 0, 1, 3)
    one_task = dealt[:, np.arange(runs), random.integers(len(tasks), size=runs)]
    yield "near-null-repeats shuffled, one task", one_task, None
    yield "near-null-repeats shuffled, the pool", dealt[:, : runs // 4].reshape(2, runs // 4, -1), dealt.shape[3]


def no_true_difference(options, runs, random):
    for name, noise in NOISES.items():
        for pairs in (6, 16) if options.quick else (3, 4, 6, 12, 16, 40):
            yield f"{name}, {pairs} pairs", noise(random, (2, runs, pairs)), None
    for name in ("normal", "skewed", "two clusters"):
        yield f"{name}, 4 arms, 16 pairs", NOISES[name](random, (4, runs, 16)), None
    if options.data:
        yield from shuffled_labels(options.data, runs, random)


def known_limits(runs, random):
    """Costs so uneven that 5% is not held. They are measured so that they get no worse."""
    for pairs in (6, 12):
        shape = (2, runs, pairs)
        dear = random.choice([1, 20], shape, p=[0.8, 0.2])
        yield f"one run in five 20 times as dear, {pairs} pairs", dear * random.lognormal(0, 0.1, shape), None
    sizes = random.lognormal(0, 3, (runs, 3))
    yield "3 tasks of wildly different sizes", sizes * random.lognormal(0, 0.4, (2, runs, 3)), None


def check_false_verdicts(cases, most, targets):
    for name, costs, repeats in cases:
        rates = []
        for stopping in ("fixed", "sequential"):
            rows = comparisons(costs, repeats, stopping=stopping)
            rates.append(len({row["workload"] for row in rows if row["verdict"] != "same"}) / costs.shape[1])
        allowed = most + 3 * np.sqrt(most * (1 - most) / costs.shape[1])
        targets.check(max(rates) <= allowed, f"false verdicts, {name}: fixed {rates[0]:.1%}, sequential {rates[1]:.1%}")


def pooled_coverage(runs, random, targets):
    for workloads in (8, 100):
        held = 0
        for _ in range(runs):
            costs = random.lognormal(0, 0.25, (2, workloads, 30)) * [[[1]], [[0.8]]]
            (pooled,) = paircost.compare(frame_of(costs), **ALONE).pooled
            held += pooled["interval_pct"][0] <= -20 <= pooled["interval_pct"][1]
        met = held / runs >= 0.95 - 3 * np.sqrt(0.05 * 0.95 / runs)
        targets.check(met, f"the pooled interval of {workloads} sequential workloads holds in {held / runs:.1%}")


def main():
    options, targets = arguments(__doc__), Targets()
    random = np.random.default_rng(options.seed)
    runs = 1_500 if options.quick else 10_000
    if options.data:
        on_short_tasks(options.data, runs // 5, random, targets)
    check_false_verdicts(no_true_difference(options, runs, random), 0.05, targets)
    pooled_coverage(runs // 20, random, targets)
    check_false_verdicts(known_limits(runs, np.random.default_rng(options.seed)), 0.08, targets)
    targets.finish()


if __name__ == "__main__":
    main()
