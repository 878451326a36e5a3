"""Running the harnesses in turn, and making sure that each did the whole job."""

import shutil
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from peers import trial
from peers.harnesses import HARNESSES, Job
from peers.measure import measure
from peers.provider import Provider, serving

_SOCKET_FILE = "provider"


class Case(NamedTuple):
    harness: str
    sandbox: bool
    size: int


def run_all(repeats, concurrency, cache):
    """What each case used in each of its repeats. Every round takes the cases in turn, so drift hits all alike."""
    used = defaultdict(list)
    provider = Provider()
    with TemporaryDirectory(prefix="peers-") as scratch, serving(provider.handle, Path(scratch, _SOCKET_FILE)) as url:
        course = _Course(Path(scratch), provider, url, concurrency, cache)
        for name in dict.fromkeys(case.harness for case in repeats):
            course.warm_up(name)
        for done in range(max(repeats.values())):
            for case in (case for case, wanted in repeats.items() if done < wanted):
                used[case].append(last := course.run(case))
                where = "sandbox" if case.sandbox else "no sandbox"
                print(f"{case.harness}, {where}, {case.size:,}: {last.wall_s:.2f} s", file=sys.stderr)
    return dict(used)


@dataclass
class _Course:
    scratch: Path
    provider: Provider
    url: str
    concurrency: int
    cache: Path

    def warm_up(self, name):
        """An untimed first run. Later runs get a copy of its home, so none pays for a database's creation."""
        (self.scratch / name).mkdir()
        self.run(Case(name, sandbox=False, size=1))
        (self.scratch / "run/home").replace(self.scratch / name)

    def run(self, case):
        harness, folder = HARNESSES[case.harness](self.cache), self.scratch / "run"
        if folder.exists():
            shutil.rmtree(folder)
        shutil.copytree(self.scratch / case.harness, folder / "home")
        fixture, trials = trial.write_fixture(folder / "fixture"), harness.trials_for(case.size)
        lines = trial.shell_lines(case.sandbox and not harness.own_sandbox, self.scratch / _SOCKET_FILE)
        job = Job(trials, self.concurrency, case.sandbox, str(fixture), *lines, self.url)
        self.provider.calls = 0
        used = measure(harness.set_up(job, folder), folder, harness.environment(job, folder))
        calls, passed = self.provider.calls, harness.passed(folder)
        if not calls == passed == trials:
            said = (folder / "output.txt").read_text()[-3000:]
            sys.exit(f"Of {trials} trials, {case.harness} made {calls} calls and passed {passed} checks:\n{said}")
        return used
