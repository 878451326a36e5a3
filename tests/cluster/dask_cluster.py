"""A real Dask scheduler and worker processes. The workers cannot see the tests' folders, and only they have the key."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
from support.project import REAL_KEY, need, wait_for

_HIDING = 'mount -t tmpfs none "$0" && exec "$@"'


class DaskCluster:
    def __init__(self, unseen):
        need("unshare", "it is in util-linux")
        self.root = Path(tempfile.mkdtemp(prefix="cluster-"))
        self.workers = {}  # by address
        self.options = []  # for the scheduler and the workers alike
        self._unseen = unseen
        self._processes = []
        self._file = self.root / "scheduler.json"

    def __enter__(self):
        options = ["--host", "127.0.0.1", "--port", "0", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        self.scheduler = self._start("scheduler", [*options, "--scheduler-file", self._file], "scheduler")
        return self

    def __exit__(self, *_exception):
        for process in self._processes:
            process.kill()
            process.wait()
        shutil.rmtree(self.root)

    @property
    def address(self):
        wait_for(lambda: self._file.exists() and self._file.read_text().endswith("}"))
        return json.loads(self._file.read_text())["address"]

    def add_workers(self, count=1, port=0, **env):
        options = ["--scheduler-file", self._file, "--no-nanny", "--no-dashboard", "--nthreads", "1"]
        options += ["--host", "127.0.0.1", "--worker-port", port]
        own_mounts = ["unshare", "--mount", *(["--map-root-user"] if os.getuid() else [])]
        under = [*own_mounts, "sh", "-c", _HIDING, self._unseen]
        names = [f"worker{len(self._processes) + number}" for number in range(count)]
        started = {name: self._start("worker", options, name, under, {"TEST_KEY": REAL_KEY} | env) for name in names}
        addresses = []
        for name, process in started.items():
            log = self.root / name / "log"
            wait_for(lambda log=log: "Registered to" in log.read_text())
            addresses.append(log.read_text().partition("Start worker at:")[2].split()[0])
            self.workers[addresses[-1]] = process
        return addresses

    def kill(self, address):
        self.workers[address].kill()
        self.workers.pop(address).wait()

    def leftovers(self):
        homes = (Path(psutil.Process(worker.pid).cwd()) for worker in self.workers.values())
        return [left for home in homes for left in home.glob("paircost-*")]

    def _start(self, role, options, name, under=(), env=None):
        (home := self.root / name).mkdir()
        clean = {"PATH": "/usr/bin:/bin", "HOME": str(home), "TMPDIR": str(home), "LANG": "C.UTF-8"}
        command = [*under, sys.executable, "-m", f"distributed.cli.dask_{role}", *options, *self.options]
        with (home / "log").open("w") as log:
            process = subprocess.Popen(
                list(map(str, command)), env=clean | (env or {}), cwd=home, stdout=log, stderr=log
            )
        self._processes.append(process)
        return process
