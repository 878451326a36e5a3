import os
import subprocess
import sys
from unittest import mock

import pytest
from grind.helpers import AGENT, GATE

from paircost.cli import main


@pytest.fixture
def pool(project, capsys, monkeypatch):
    """The tasks a and b and the arms cheap and dear. `cli` runs in this process, which saves a start each time."""

    def cli(*arguments, status=0):
        monkeypatch.chdir(project.path)
        monkeypatch.setattr(sys, "argv", ["paircost", *map(str, arguments)])
        with mock.patch.dict(os.environ, project.env, clear=True), pytest.raises(SystemExit) as ended:
            main()
        stdout, stderr = capsys.readouterr()
        assert ended.value.code == status, stderr
        return subprocess.CompletedProcess(arguments, status, stdout, stderr)

    project.cli = cli
    project.results = project.path / "results" / "test-grind"
    project.write("pool.csv", "task,size\na,1\nb,1\n")
    project.agent(AGENT.format(skill={}))
    gates = [{"name": "near", "run": GATE}]
    arms = {"plain": None, "new": None, "cheap": project.arm("cheap"), "dear": project.arm("dear")}
    project.plan(baseline="dear", arms=arms, workloads={"fix": {"tasks": "pool.csv", "gates": gates}})
    return project
