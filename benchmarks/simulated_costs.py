"""What the statistical benchmarks share: made-up costs, real ones, and many runs as one frame."""

import argparse
import csv
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from paircost.analysis.analyse import Choices, analyse
from paircost.sources.frame import TrialFrame


def _lognormal(random, sigma, shape):
    return random.lognormal(-(sigma**2) / 2, sigma, shape)


# Each gives costs with a mean of 1, in the shape (arms, runs, pairs).
NOISES = {
    "normal": lambda random, shape: random.normal(1, 0.15, shape),
    "skewed": lambda random, shape: _lognormal(random, 0.6, shape),
    "very skewed": lambda random, shape: _lognormal(random, 1.2, shape),
    "two clusters": lambda random, shape: random.choice([0.88, 1.12], shape) + random.normal(0, 0.01, shape),
    "two uneven clusters": lambda random, shape: (
        random.choice([0.8, 1.05], shape, p=[0.2, 0.8]) + random.normal(0, 0.01, shape)
    ),
    "tasks of many sizes": lambda random, shape: _lognormal(random, 1, shape[1:]) * _lognormal(random, 0.4, shape),
    "a few huge tasks": lambda random, shape: _lognormal(random, 2, shape[1:]) * _lognormal(random, 0.4, shape),
    "rare dear runs": lambda random, shape: (
        _lognormal(random, 0.1, shape) * random.choice([1, 8], shape, p=[0.9, 0.1]) / 1.7
    ),
    "one arm more skewed": lambda random, shape: np.stack(
        [_lognormal(random, 0.8 if arm else 0.3, shape[1:]) for arm in range(shape[0])]
    ),
    "Pareto tail": lambda random, shape: (1 + random.pareto(2.5, shape)) * 0.6,
}


def arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, nargs="?", help="the folder of real costs; without it, made-up costs only")
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--seed", type=int, default=1)
    return parser.parse_args()


def real_costs(path, key="task"):
    """{arm: {task: [costs]}}, without the unknown costs."""
    costs = defaultdict(lambda: defaultdict(list))
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            if row["cost_usd"]:
                costs[row["arm"]][row[key]].append(float(row["cost_usd"]))
    return costs


def model_pairs(data, random, how_many):
    """The costs of random pairs of models, on the tasks that both have, in the shape (2, tasks)."""
    costs = real_costs(data / "swebench-34-models.csv")
    for _ in range(how_many):
        first, second = (costs[name] for name in random.choice(sorted(costs), 2, replace=False))
        yield np.array([[first[task][0], second[task][0]] for task in first if task in second]).T


def frame_of(costs, repeats=None):
    """A workload for each run in (arms, runs, pairs). With `repeats`, that many pairs in a row share a task."""
    arm, run, pair = (index.ravel() for index in np.indices(costs.shape))

    def names(codes):
        return np.arange(codes.max() + 1).astype(str).astype(object)[codes]

    columns = {
        "workload": names(run),
        "task": names(pair // repeats if repeats else run),
        "arm": names(arm),
        "role": np.full(costs.size, "measured", dtype=object),
        "pair": pair + 1,
        "valid": np.ones(costs.size, dtype=bool),
        "cost_usd": costs.ravel(),
        "success": np.ones(costs.size),
    }
    return TrialFrame(columns, "simulated")


def comparisons(costs, repeats=None, **choices):
    """The report's rows for simulated runs. Each is a workload, so the rule is the one that stops each by itself."""
    return analyse(frame_of(costs, repeats), Choices(baseline="0", success_rule="any-lower", **choices)).comparisons


class Targets:
    def __init__(self):
        self.missed = 0

    def check(self, met, text):
        self.missed += not met
        print(f"{'ok  ' if met else 'MISS'} {text}", flush=True)

    def finish(self):
        sys.exit(1 if self.missed else 0)
