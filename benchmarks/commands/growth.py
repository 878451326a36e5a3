"""Time and peak memory of every command and of the Python API, on a small input and on ten times that.

Growth is the large input's CPU time or memory over the small one's, each less that of the least input, so that
start-up does not hide it. In step with the input it is 10; over 20 is a miss. Needs Linux, git and curl.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from commands.cases import CASES, FLOOR, python

LEAST, TIMES, MOST_GROWTH = 2, 10, 20
# What the small input adds is taken to be at least this. Less is lost in noise, or under the peak of a later import.
NOISE = {"cpu_s": 0.25, "process_mb": 16}
HEADER = "| Command | Small input | Seconds | × floor | MB | Ten times: seconds | MB | Growth: CPU | Memory |"


def usage_at(case, size, scratch):
    folder = Path(mkdtemp(dir=scratch))
    return python(case.arguments(folder, size), folder)


def growth(field, least, small, large, size):
    """Scaled so that a cost in step with the input gives TIMES, though the least input is not empty."""
    start, first, second = (getattr(usage, field) for usage in (least, small, large))
    return max(second - start, 0) / max(first - start, NOISE[field]) * (size - LEAST) / (size - LEAST / TIMES)


def report(case, scale, scratch, floor):
    """Prints the case's row, and says whether it grew too fast."""
    size = case.size * scale
    small, growths = usage_at(case, size, scratch), []
    cells = [f"{size:,} {case.unit}" if size else "", f"{small.wall_s:.2f}", f"{small.wall_s / floor:.0f}"]
    cells.append(f"{small.process_mb:.0f}")
    if size:
        least, large = usage_at(case, LEAST, scratch), usage_at(case, size * TIMES, scratch)
        growths = [growth(field, least, small, large, size) for field in NOISE]
        cells += [f"{large.wall_s:.2f}", f"{large.process_mb:.0f}"]
        cells += [f"{each:.1f}{' MISS' * (each > MOST_GROWTH)}" for each in growths]
    print(f"| {' | '.join([case.name, *cells, *[''] * 4][:9])} |", flush=True)
    return any(each > MOST_GROWTH for each in growths)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", metavar="NAME", action="append", help="the rows whose name holds this; repeatable")
    parser.add_argument("--scale", metavar="N", type=int, default=1, help="multiply every size")
    options = parser.parse_args()
    if not (chosen := [case for case in CASES if any(name in case.name for name in options.only or [""])]):
        parser.error(f"--only: the rows are {'; '.join(case.name for case in CASES)}")
    with TemporaryDirectory(prefix="paircost-commands-") as scratch:
        floor = min(usage_at(FLOOR, 0, scratch).wall_s for _ in range(5))
        print(f"{HEADER}\n|---|---|{'--:|' * 7}")
        missed = [case.name for case in (FLOOR, *chosen) if report(case, options.scale, scratch, floor)]
    sys.exit(f"Grew faster than its input: {'; '.join(missed)}" if missed else 0)
