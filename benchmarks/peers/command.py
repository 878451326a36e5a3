"""The command line: which cases to run, and how often."""

import argparse
import os
import sys

from offline import go_offline

import peers
from peers.harnesses import HARNESSES
from peers.install import VERSIONS, add_cache_option, install
from peers.results import FLOOR_SIZE, MEMORY_SIZES, Results
from peers.runs import Case, run_all

_OURS = ["floor", "paircost"]
_SIZES = {1: [*HARNESSES], 200: [*HARNESSES], FLOOR_SIZE: _OURS, 2000: [*HARNESSES], MEMORY_SIZES[1]: ["paircost"]}
_QUICK_SIZES = [1, 20]


def main():
    options = _parser().parse_args()
    if options.quick:
        options.only, options.trials, options.repeats = _OURS, _QUICK_SIZES, 1
    if unknown := set(options.only) - set(HARNESSES):
        sys.exit(f"There is no harness {', '.join(sorted(unknown))}. Choose from {', '.join(HARNESSES)}.")
    if any(size > 1 and size % 2 for size in options.trials or ()):
        sys.exit("paircost runs trials in pairs, so a size must be 1 or even.")
    for peer in VERSIONS.keys() & options.only:
        install(peer, options.cache)
    go_offline()
    repeats = {case: options.repeats or _usual_repeats(case) for case in _cases(options)}
    results = Results(run_all(repeats, options.concurrency, options.cache))
    print(f"{options.concurrency} trials at once, on {len(os.sched_getaffinity(0))} cores.\n")
    print(*results.table(), "", sep="\n")
    if not options.quick:
        targets = list(results.targets())
        for met, figures in targets:
            print(f"- {figures}: {'met' if met else '**missed**'}.")
        sys.exit(not all(met for met, _ in targets))


def _cases(options):
    sizes = dict.fromkeys(sorted({1, *options.trials}), options.only) if options.trials else _SIZES
    for sandbox in {"no": [False], "yes": [True], "both": [False, True]}[options.sandbox]:
        for size, names in sizes.items():
            if options.trials or not sandbox or size not in (FLOOR_SIZE, MEMORY_SIZES[1]):
                yield from (Case(name, sandbox, size) for name in names if name in options.only)


def _usual_repeats(case):
    """No target rests on the sandboxed runs, and the long ones even out their own noise."""
    if case.size == 1:
        return 3 if case.sandbox else 5
    return 3 if case.size <= FLOOR_SIZE and not case.sandbox else 1


def _parser():
    parser = argparse.ArgumentParser(prog="python benchmarks/peers", description=peers.__doc__)
    add = parser.add_argument
    add("--only", type=lambda text: text.split(","), default=[*HARNESSES], metavar="A,B", help=", ".join(HARNESSES))
    add("--trials", type=_counts, metavar="N,M", help="these sizes for every harness; 1 is always run, for start-up")
    add("--sandbox", choices=("no", "yes", "both"), default="both")
    add("--concurrency", type=_count, default=4, metavar="N", help="trials at once (default: 4)")
    add(
        "--repeats",
        type=_count,
        metavar="N",
        help="runs of each case (default: from 5 for start-up to 1 for long ones)",
    )
    add_cache_option(parser)
    add("--quick", action="store_true", help="the floor and paircost on 20 trials; checks the work, not the time")
    return parser


def _count(text):
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text} is not a whole number above 0")
    return int(text)


def _counts(text):
    return [_count(part) for part in text.split(",")]
