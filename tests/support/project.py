"""A user's folder with a plan in it, and the real command line run there in a clean environment."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
from typer.testing import CliRunner

from paircost.cli import app
from paircost.record.folder import ResultsFolder
from paircost.record.recording import recording_of
from paircost.record.store import Store
from support.forked import run_forked

_TIMEOUT_S = 240
REAL_KEY = "made-up-real-key-7f3a9c"
RATES = {"input": 2, "output": 10, "cache_read": 0.2, "cache_write_5m": 2.5, "cache_write_1h": 4}
CLIENTS = Path(__file__).parents[2] / ".tools" / "node_modules" / ".bin"

# Every test agent starts with this. `call()` makes one metered call, and returns its status.
AGENT_PRELUDE = """\
import http.client, json, os, sys, time

def call(path="/v1/messages", **fields):
    body = {"model": os.environ.get("PAIRCOST_MODEL"), "max_tokens": 100, "messages": [], "arm": os.environ.get("ARM")}
    connection = http.client.HTTPConnection(os.environ["PAIRCOST_METER_URL"].removeprefix("http://"))
    connection.request("POST", path, json.dumps(body | fields), {"x-api-key": os.environ["PAIRCOST_METER_KEY"]})
    reply = connection.getresponse()
    try:
        reply.read()
    except http.client.HTTPException:
        return None
    return reply.status

def solve():
    with open("done.txt", "w") as done:
        done.write("yes")

ARM = os.environ.get("ARM")
"""


def need(program, how):
    """Skip a test that needs a missing program, except in CI, which installs them all."""
    if shutil.which(program) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {Path(program).name}: {how}")


def need_client(name):
    need(CLIENTS / name, "`make clients` installs the pinned version")


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def read_json(command, source):
    """In this process, since a command that only reads spends most of its time starting."""
    return json.loads(CliRunner().invoke(app, [command, str(source), "--json"], catch_exceptions=False).stdout)


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {toml(v)}" for k, v in value.items() if v is not None) + "}"
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value, ensure_ascii=False)


def merged(base, changes):
    both = {key: merged(base[key], new) for key, new in changes.items() if {type(new), type(base.get(key))} == {dict}}
    return base | changes | both


class Project:
    """Starts with a working plan: the arms `plain` and `new`, one workload `fix`, two pairs, $0.003 a trial."""

    def __init__(self, root, upstream):
        self.root = root
        self.path = root / "project"
        self.results = self.path / "results" / "test"
        self.upstream = upstream
        for folder in ("project", "home", "tmp"):
            (root / folder).mkdir()
        programs = [CLIENTS, *(Path(found).parent for found in map(shutil.which, ("node", "git")) if found)]
        self.env = {
            "PATH": os.pathsep.join([*map(str, programs), "/usr/bin", "/bin"]),
            "HOME": str(root / "home"),
            "TMPDIR": str(root / "tmp"),
            "LANG": "C.UTF-8",
            "TEST_KEY": REAL_KEY,
        }
        self.write("repo/README", "a fixture\n")
        self.agent("call(); solve()")
        upstream.answer_calls(lambda _number, _seen: None)
        self.data = {
            "name": "test",
            "baseline": "plain",
            "design": {"pairs": 2, "warmup": 0, "sandbox": "none"},
            "limits": {"cap_usd": 10, "trial_timeout_s": 60},
            "arms": {name: self.arm(name) for name in ("plain", "new")},
            "workloads": {"fix": self.workload()},
            "prices": {"test-model": RATES},
        }
        self.plan()

    def arm(self, name, **changes):
        command = [sys.executable, "-IS", "agent.py"]
        route = {"upstream": self.upstream.url, "key_env": "TEST_KEY"}
        return {"agent": "command", "command": command, "model": "test-model", "env": {"ARM": name}} | route | changes

    def workload(self, **changes):
        return {
            "fixture": "repo",
            "prompt": "Fix it.",
            "gates": [{"name": "done", "run": "test -f done.txt"}],
        } | changes

    def plan(self, **changes):
        """Merge changes into the plan, and write it. None removes a key."""
        self.data = merged(self.data, changes)
        self.write("plan.toml", "".join(f"{k} = {toml(v)}\n" for k, v in self.data.items() if v is not None))

    def both_arms(self, **changes):
        self.plan(arms={"plain": changes, "new": changes})

    def use_client(self, agent, model, **changes):
        """Both arms on a real client, with the upstream playing its `default` script."""
        self.upstream.answer = None
        self.both_arms(agent=agent, model=model, command=None, env=None, **changes)

    def agent(self, code):
        self.write("agent.py", AGENT_PRELUDE + textwrap.dedent(code))

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        if text.startswith("#!"):
            path.chmod(0o755)
        return path

    def start(self, *arguments, under=(), **options):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [*under, sys.executable, "-m", "paircost", *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.path, env=self.env, text=True, **streams | options)

    def cli(self, *arguments, status=0, **options):
        """Options are those of `start`, and with any the interpreter is a fresh one."""
        if options:
            with self.start(*arguments, **options) as process:
                try:
                    stdout, stderr = process.communicate(timeout=_TIMEOUT_S)
                finally:
                    process.kill()
            ended = process.returncode
        else:
            ended, stdout, stderr = run_forked(arguments, self.path, self.env, _TIMEOUT_S)
        assert "Traceback" not in stderr, stderr
        assert ended == status, stderr
        return subprocess.CompletedProcess(arguments, ended, stdout, stderr)

    def run(self, *arguments, status=0, **options):
        return self.cli("run", "plan.toml", *arguments, status=status, **options)

    def trials(self, folder=None):
        return read_json("trials", self.path / (folder or self.results))

    def report(self, folder=None):
        return read_json("report", self.path / (folder or self.results))

    def recording(self, folder=None):
        folder = ResultsFolder(folder or self.results)
        with Store(folder.record) as store, store.snapshot():
            return recording_of(store, folder)

    def reasons(self):
        return [attempt.invalid_reason for attempt in self.recording().attempts]

    def git(self, *arguments, folder="."):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "init.defaultBranch=main"]
        command = ["git", *identity, *map(str, arguments)]
        return subprocess.check_output(command, cwd=self.path / folder, env=self.env, text=True).strip()
