import csv
import subprocess
import sys
from pathlib import Path

import pytest
from support.project import need

BASE_PYTHON = Path(sys.executable).resolve()


class Repository:
    """A user's repository at `project.path / "app"`, whose pool is written to `app-tasks`."""

    def __init__(self, project):
        self.project = project
        self.path = project.path / "app"
        self.pool = project.path / "app-tasks"
        project.git("init", "-q", "app")

    def write(self, files):
        for name, text in files.items():
            (self.path / name).unlink() if text is None else self.project.write(f"app/{name}", text)

    def commit(self, message, files):
        self.write(files)
        self.project.git("--literal-pathspecs", "add", "--", *files, folder="app")
        self.project.git("commit", "-qm", message, folder="app")
        return self.project.git("rev-parse", "HEAD", folder="app")

    def virtualenv(self, path):
        subprocess.run([BASE_PYTHON, "-Im", "venv", "--without-pip", path], check=True)
        return next(path.glob("lib/python*/site-packages"))

    def tasks(self, test, *options, status=0, sandboxed=False):
        if sandboxed:
            need("sandbox-exec" if sys.platform == "darwin" else "bwrap", "install bubblewrap")
        options += () if sandboxed else ("--no-sandbox",)
        return self.project.cli("tasks", "app", "--test", test, *options, status=status)

    def check(self, status=0):
        plan = self.pool / "plan.toml"
        plan.write_text(plan.read_text().replace("http://localhost:11434", self.project.upstream.url))
        return self.project.cli("check", str(plan), status=status)

    def table(self, name="tasks.csv"):
        with (self.pool / name).open(newline="") as file:
            return list(csv.DictReader(file))

    def task(self, commit):
        return next(self.pool / "tasks" / row["task"] for row in self.table() if row["commit"] == commit)


@pytest.fixture
def app(project):
    return Repository(project)
