"""The floor: a trial's own work and nothing else. It keeps no record."""

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

JOB = json.loads(Path("job.json").read_text())


def trial(_number):
    with TemporaryDirectory() as workspace:
        shutil.copytree(JOB["fixture"], workspace, dirs_exist_ok=True)
        subprocess.run(["sh", "-c", JOB["command"]], cwd=workspace)
        return subprocess.run(["sh", "-c", JOB["check"]], cwd=workspace).returncode == 0


with ThreadPoolExecutor(JOB["concurrency"]) as threads:
    print(sum(threads.map(trial, range(JOB["trials"]))))
