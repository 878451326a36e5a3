"""Made-up pools of tasks."""

import numpy as np

from paircost.sources.frame import TrialFrame, columns_of


def frame_of(rows):
    common = {"workload": "pool", "role": "measured", "valid": True}
    return TrialFrame(columns_of([common | {"pair": at} | row for at, row in enumerate(rows, 1)]), "made-up")


def results(**arms):
    """For each arm, its cost and a word for each task: a letter a try, y or n, and - for none."""
    return [
        {"task": f"t{task:03}", "arm": arm, "repeat": repeat, "cost_usd": cost, "success": int(letter == "y")}
        for arm, (cost, words) in arms.items()
        for task, word in enumerate(words.split())
        for repeat, letter in enumerate(word.strip("-"), 1)
    ]


def sized(seed, tasks=120, cliff=None):
    """The cheap arm solves half of the tasks: with a cliff those that are small, and otherwise any."""
    random, rows = np.random.default_rng(seed), []
    for task in range(tasks):
        features = {"size": int(random.integers(1, 200)), "kind": str(random.choice(list("abcd")))}
        chance = 0.5 if cliff is None else 0.95 if cliff(features) else 0.02
        for arm, cost, rate in (("dear", 1, 0.97), ("cheap", 0.3, chance)):
            trial = {"cost_usd": cost * random.lognormal(0, 0.2), "success": int(random.random() < rate)}
            rows.append({"task": f"t{task}", "arm": arm, **trial, **features})
    return rows


def two_drafters():
    """Twenty functions, to the totals of a published comparison of a dear and a cheap decompiler."""
    both, only_dear, neither = [20, 24, 27, 31, 35, 38, 41, 45, 49, 52], [94, 97, 101, 104, 108], [18, 61, 70, 77, 88]
    near = {"dear": iter([6, 7, 11, 30, 42]), "cheap": iter([25, 40, 72, 88, 101, 1, 88, 90, 95, 99])}
    rows = []
    for arm, total, matched, banked in (("dear", 35.43, 15, (0, 1, 2, 10)), ("cheap", 4.92, 10, (0, 1, 2))):
        for task, size in enumerate(both + only_dear + neither):
            match, distance = task < matched, 0 if task < matched else next(near[arm])
            crashed = arm == "cheap" and task < 2
            said = {"claimed": match, "claimed_distance": 5 if distance == 72 else distance}
            rows.append(
                {"task": f"f{task:02}", "arm": arm, "cost_usd": total / 20, "gate_function": match}
                | {"gate_binary": task in banked if match else "", "distance": distance, "crashed": int(crashed)}
                | ({} if crashed else said)
                | {"size": size, "class": ("wave", "pins", "struct")[task % 3]}
            )
    return rows
