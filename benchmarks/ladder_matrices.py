"""Whether the rule that picks a ladder travels: its held-out cost beside its own frontier's, on many real matrices."""

import argparse
from pathlib import Path

import numpy as np
from simulated_costs import Targets

import paircost
from paircost.analysis.ladder.result import fit
from paircost.sources.frame import TrialFrame

TUNED_ON, KEPT_ASIDE = ("swebench", "gaia"), ("swt-bench", "swe-bench-multimodal", "commit0")
OUTLIER = "claude-fable-5"  # far ahead of the rest, which makes the choice easy
ARMS = (3, 5, 8, 12, 20)
MOST_TIMES_THE_FRONTIER, MOST_POINTS_SHORT = 1.1, 1


def matrices(table, draws, random):
    """Yield all the arms, all but the outlier, and random subsets of which every other one lacks the outlier."""
    columns = paircost.load(table).columns
    arms = sorted(set(columns["arm"]))
    others = [arm for arm in arms if arm != OUTLIER]
    subsets = (random.choice(others if at % 2 else arms, ARMS[at % len(ARMS)], replace=False) for at in range(draws))
    for chosen in (arms, others, *subsets):
        rows = np.isin(columns["arm"], chosen)
        yield TrialFrame({name: values[rows] for name, values in columns.items()}, table.stem)


def judged(frame, points_below):
    """The fit's cost as a multiple of the cheapest frontier point that meets the target, and its lead in points."""
    study = fit(frame)
    if points_below:
        study = fit(frame, target=max(study.target - points_below / 100, 0))
    meeting = [each["usd_per_success"] for _, each in study.frontier if each["success_rate"] >= study.target - 1e-9]
    usd, rate = study.held_out["usd_per_success"], study.held_out["success_rate"]
    return usd / min(meeting) if meeting and usd else np.nan, 100 * (rate - study.target)


def summary(found):
    times, lead = np.array(found).T
    compared = times[~np.isnan(times)]
    return (
        f"{len(found)} matrices, {len(compared)} with such a point: {compared.mean():.3f} times the frontier "
        f"(90th percentile {np.quantile(compared, 0.9):.2f}, worst {compared.max():.2f}); {lead.mean():+.1f} points "
        f"(10th percentile {np.quantile(lead, 0.1):+.1f}, within one or above in {np.mean(lead >= -1):.0%})"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of NAME-34-models.csv; a missing benchmark is skipped")
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--below", type=float, default=0, help="state a target, this many points below the default")
    arguments, targets = parser.parse_args(), Targets()
    draws = 10 if arguments.quick else 100
    for title, names in (("tuned on", TUNED_ON), ("kept aside", KEPT_ASIDE)):
        together = []
        for name in names:
            if not (table := arguments.data / f"{name}-34-models.csv").exists():
                print(f"     no {table.name}")
                continue
            random = np.random.default_rng(arguments.seed)
            found = [judged(frame, arguments.below) for frame in matrices(table, draws, random)]
            print(f"     {name}: {summary(found)}", flush=True)
            together += found
        if together:
            times, lead = np.nanmean(together, axis=0)
            met = times <= MOST_TIMES_THE_FRONTIER and lead >= -MOST_POINTS_SHORT
            targets.check(met, f"{title}: {summary(together)}")
    targets.finish()


if __name__ == "__main__":
    main()
