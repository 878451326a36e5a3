"""How each harness is set up and started, and where it says how many checks passed."""

import json
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path

from meter_servers import KEY, MODELS

from peers.install import folder_of

_SETUPS = Path(__file__).with_name("setups")
_PLAN = """\
name = "bench"
question = "What does the harness itself cost?"
baseline = "a"

[design]
pairs = {pairs}
warmup = 0
concurrency = {concurrency}
sandbox = "{sandbox}"

[limits]
cap_usd = 100_000

[arms.a]
{arm}
[arms.b]
{arm}
[workloads.work]
fixture = "fixture"
prompt = "Say done."
gates = [{{ name = "check", run = {check} }}]
"""


@dataclass(frozen=True)
class Job:
    trials: int
    concurrency: int
    sandbox: bool
    fixture: str
    command: str
    check: str
    upstream: str


class Harness:
    name: str
    own_sandbox = False
    variables: dict[str, str] = {}

    def __init__(self, cache=None):
        self.cache = cache

    @property
    def installed(self):
        return folder_of(self.name, self.cache)

    def trials_for(self, size):
        return size

    def environment(self, job, folder):
        clean = {"PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8", "HOME": folder / "home"}
        return clean | {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": job.upstream} | self.variables

    def set_up(self, job, folder):
        """Writes what the harness needs in `folder`, and returns the command that runs the job from there."""
        raise NotImplementedError

    def passed(self, folder):
        raise NotImplementedError


def _write_setup(name, job, folder):
    shutil.copy(_SETUPS / name, folder)
    (folder / "job.json").write_text(json.dumps(asdict(job)))


class Floor(Harness):
    name = "floor"

    def set_up(self, job, folder):
        _write_setup("floor.py", job, folder)
        return [sys.executable, "floor.py"]

    def passed(self, folder):
        return int((folder / "output.txt").read_text().split()[-1])


class Paircost(Harness):
    name = "paircost"
    own_sandbox = True

    def trials_for(self, size):
        return size + size % 2

    def set_up(self, job, folder):
        arm = {"agent": "command", "command": job.command, "model": MODELS["anthropic"]}
        plan = _PLAN.format(
            pairs=job.trials // 2,
            concurrency=job.concurrency,
            sandbox="auto" if job.sandbox else "none",
            arm="".join(f"{key} = {json.dumps(value)}\n" for key, value in (arm | {"upstream": job.upstream}).items()),
            check=json.dumps(job.check),
        )
        (folder / "plan.toml").write_text(plan)
        return [Path(sys.executable).with_name("paircost"), "run", "plan.toml", "--out", "results"]

    def passed(self, folder):
        """Valid trials in the record, each with a cost and a passing score, once the report is written."""
        query = """SELECT count(*) FROM trials JOIN attempts ON attempts.id = attempt_id
            JOIN scores ON trials.id = trial_id WHERE invalid_reason IS NULL AND success AND cost_usd + 0 > 0"""
        with closing(sqlite3.connect(folder / "results/record.sqlite")) as record:
            return record.execute(query).fetchone()[0] if (folder / "results/result.md").exists() else 0


class Inspect(Harness):
    name = "inspect"

    def set_up(self, job, folder):
        _write_setup("inspect_task.py", job, folder)
        quiet = [
            "--display",
            "none",
            "--no-log-realtime",
            "--no-score-display",
            "--ctl-server=false",
            "--log-buffer=1000",
        ]
        # With --max-sandboxes too, Inspect would sleep for up to a second before each sample.
        at_once = [f"--max-samples={job.concurrency}", f"--max-subprocesses={job.concurrency}"]
        return [self.installed / "bin/inspect", "eval", "inspect_task.py", "--model", "none", *quiet, *at_once]

    def passed(self, folder):
        (log,) = folder.glob("logs/*.eval")
        dump = [self.installed / "bin/inspect", "log", "dump", "--header-only", log]
        (score,) = json.loads(subprocess.check_output(dump, env={"HOME": folder / "home"}))["results"]["scores"]
        return round(score["metrics"]["accuracy"]["value"] * score["scored_samples"])


class Promptfoo(Harness):
    name = "promptfoo"
    variables = {f"PROMPTFOO_DISABLE_{what}": "1" for what in ("TELEMETRY", "UPDATE", "SHARING", "DEBUG_LOG")}

    def set_up(self, job, folder):
        _write_setup("promptfooconfig.mjs", job, folder)
        program = [self.installed / "node", self.installed / "node_modules/.bin/promptfoo"]
        quiet = ["--no-cache", "--no-table", "--no-progress-bar", "--no-share"]
        return [*program, "eval", "--config", "promptfooconfig.mjs", *quiet, f"--max-concurrency={job.concurrency}"]

    def passed(self, folder):
        return int(re.search(r"([\d,]+) passed", (folder / "output.txt").read_text())[1].replace(",", ""))


class Harbor(Harness):
    name = "harbor"
    variables = {"HARBOR_TELEMETRY": "0", "PYTHONPATH": ".", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}

    def set_up(self, job, folder):
        _write_setup("harbor_local.py", job, folder)
        shutil.copytree(job.fixture, folder / "task/environment")
        (folder / "task/tests").mkdir()
        (folder / "task/instruction.md").write_text("Say done.")
        (folder / "task/task.toml").write_text('schema_version = "1.4"\n')
        test = f"#!/bin/sh\n({job.check}) && reward=1 || reward=0\necho $reward > ../logs/verifier/reward.txt\n"
        (folder / "task/tests/test.sh").write_text(test)
        plugins = ["--agent", "harbor_local:Command", "--env", "harbor_local:Local", "--ek", "auto_mounting=true"]
        sizes = ["--n-attempts", str(job.trials), "--n-concurrent", str(job.concurrency)]
        return [self.installed / "bin/harbor", "run", "--path", "task", *plugins, *sizes, "--quiet", "--yes"]

    def passed(self, folder):
        results = (json.loads(path.read_text()) for path in folder.glob("jobs/*/*/result.json"))
        return sum((result["verifier_result"] or {}).get("rewards") == {"reward": 1} for result in results)


HARNESSES = {harness.name: harness for harness in (Floor, Paircost, Inspect, Promptfoo, Harbor)}
