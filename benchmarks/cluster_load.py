"""What a cluster's coordinator and scheduler spend on each call and each trial, beside a local run. Linux only."""

import argparse
import shlex
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from meter_servers import KEY
from offline import go_offline
from peers import trial
from peers.harnesses import Job, Paircost
from peers.provider import Provider, serving

WORKERS, THREADS = 2, 2
# Trials, and calls in each. The differences between the three give the cost of a trial and of a call.
FULL, QUICK = [(4, 1), (404, 1), (20, 200)], [(2, 1), (22, 1), (2, 50)]
ROWS = ("coordinator CPU, ms", "scheduler CPU, ms", "into and out of the scheduler, KB")
_TIMED = "-w '%{time_total}\\n'"


@contextmanager
def cluster_in(folder):
    """Yields the scheduler's process and its port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    env = {"PATH": "/usr/bin:/bin", "HOME": folder, "TMPDIR": folder, "ANTHROPIC_API_KEY": KEY}
    with ExitStack() as stack, (log := folder / "dask.log").open("w") as output:

        def start(role, options):
            command = [sys.executable, "-m", f"distributed.cli.dask_{role}", "--no-dashboard", "--host", "127.0.0.1"]
            process = psutil.Popen([*command, *shlex.split(options)], env=env, stdout=output, stderr=output)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", f"--port {port} --dashboard-address 127.0.0.1:0")
        workers = [start("worker", f"127.0.0.1:{port} --no-nanny --nthreads {THREADS}") for _ in range(WORKERS)]
        while log.read_text().count("Registered to") < WORKERS:
            if any(process.poll() is not None for process in (scheduler, *workers)):
                sys.exit(log.read_text())
            time.sleep(0.1)
        yield scheduler, port


def cpu_ms(process):
    return 1000 * sum(process.cpu_times()[:2])


def loopback_kb():
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent / 1000


def run(folder, trials, calls, at_once, cluster=None):
    """Returns a figure for each of ROWS, the last still with all loopback traffic, and each call's seconds."""
    harness, provider = Paircost(), Provider()
    (folder / "home").mkdir(parents=True)
    call, check = trial.shell_lines(False, None)
    agent = f"for _ in $(seq {calls}); do {call} {_TIMED}; done"
    with serving(provider.handle) as url, (folder / "output.txt").open("w") as output:
        job = Job(trials, at_once, False, str(trial.write_fixture(folder / "fixture")), agent, check, url)
        command = harness.set_up(job, folder) + (["--cluster", f"127.0.0.1:{cluster[1]}"] if cluster else [])
        before = np.array([0, cpu_ms(cluster[0]) if cluster else 0, loopback_kb()])
        runner = psutil.Popen(
            command, cwd=folder, env=harness.environment(job, folder), stdout=output, stderr=subprocess.STDOUT
        )
        while runner.status() != psutil.STATUS_ZOMBIE:  # its own time, without its agents', can be read until reaped
            time.sleep(0.05)
        after = np.array([cpu_ms(runner), cpu_ms(cluster[0]) if cluster else 0, loopback_kb()])
    if runner.wait() or (provider.calls, harness.passed(folder)) != (trials * calls, trials):
        sys.exit(f"The run failed:\n{(folder / 'output.txt').read_text()[-3000:]}")
    printed = (path.read_text().split() for path in folder.glob("results/trials/*/stdout.txt"))
    return after - before, [float(seconds) for each in printed for seconds in each]


def measure(folder, sizes, cluster=None):
    """The cost of a trial and of a call, and how long a call takes when it is the only one."""
    used = [run(folder / str(size), *size, WORKERS * THREADS, cluster)[0] for size in sizes]
    _start, each_trial, each_call = np.linalg.solve([(1, trials, trials * calls) for trials, calls in sizes], used)
    _, seconds = run(folder / "alone", 2, sizes[-1][1], 1, cluster)
    return np.array([each_trial, each_call]), 1000 * np.percentile(seconds, [50, 99])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="checks the work; too few trials for the figures to hold")
    sizes = QUICK if parser.parse_args().quick else FULL
    go_offline()
    with TemporaryDirectory(prefix="cluster-load-") as scratch:
        local, local_ms = measure(Path(scratch, "local"), sizes)
        with cluster_in(Path(scratch)) as cluster:
            many, many_ms = measure(Path(scratch, "cluster"), sizes, cluster)
    many[:, -1] -= local[:, -1]  # what both runs send to the meter and the provider
    local[:, -1] = 0
    print("| | A trial, local | A trial, cluster | A call, local | A call, cluster |\n|---|--:|--:|--:|--:|")
    for column, name in enumerate(ROWS):
        figures = (costs[row, column] for row in (0, 1) for costs in (local, many))
        print(f"| {name} | {' | '.join(f'{figure:.1f}' for figure in figures)} |")
    for name, (median, tail) in (("local", local_ms), ("cluster", many_ms)):
        print(f"One call at a time, {name}: {median:.1f} ms at the median, {tail:.1f} ms at the 99th percentile.")


if __name__ == "__main__":
    main()
