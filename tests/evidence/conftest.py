"""Two runs, made once: a real one with every kind of row and a canary in each private place, and a rehearsal."""

import json
import shutil
import sys
from decimal import Decimal

import pytest
from evidence.forgery import Forgery
from support.project import RATES, Project
from support.upstream import Upstream, error, message

from paircost.evidence.publish import publish
from paircost.plan.loading import load_plan
from paircost.plan.lock import make_lock
from paircost.record.folder import ResultsFolder
from paircost.record.rows import Call, Score, Trial
from paircost.report.registration import register
from paircost.runner.preflight.locking import amend

LEDGER = [{"model": "test-model", "input": 5000, "output": 100}, {"model": "claude-haiku-4-5", "input": 2000}]
AGENT = """
    print("canary-transcript")
    call(system="canary-system " + os.environ["PAIRCOST_TRIAL"][::-1])
    open("conftest.py", "w").write("canary-work")
    if (ARM, os.environ["PAIRCOST_TASK"]) != ("own", "b"):
        call("/canary-path/v1/messages")
        solve()
"""


def reply(number, seen):
    if number == 8:
        return error(500, "canary-outage")
    if number == 12:
        return error(400, "canary-request")
    usage = {"input_tokens": 1000 + 37 * number, "output_tokens": 50, "canary": "canary-usage"}
    return message(seen.json["model"], **usage, **({"cost": 0.0123} if number == 16 else {}))


def write_plan(project):
    project.agent(AGENT)
    project.write("canary-fixture/canary-file", "canary-content")
    project.write("canary-pool.csv", "task,size,kind,code,notes\na,1,easy,canary1,canary note\nb,20,hard,canary2,\n")
    project.write("canary-ledger.sh", "#!/bin/sh\n" + "".join(f"echo '{json.dumps(line)}'\n" for line in LEDGER))
    tenant = {"tenant": "canary-tenant", "headers": {"x-t": "canary-header"}}
    project.write("canary-setup.sh", f"#!/bin/sh\necho '{json.dumps(tenant)}'\n")
    gates = [{"name": "build", "run": "echo canary-gate"}, {"name": "done", "run": "test -f done.txt"}]
    project.env["CANARY_VARIABLE"] = "canary-key-0123456789"
    model = "/home/canary/models/own.gguf"
    project.plan(
        question="Does https://canary.example.com/v1 save <b>money</b>?",
        design={"warmup": 1, "rate_limits": "rerun", "allow_hosts": ["canary.example.org"]},
        limits={"ledger_quiet_s": 0.001},
        freeze={"probe": "echo canary-probe"},
        arms={
            "plain": {"env": {"CANARY_NAME": "canary-env"}, "key_env": "CANARY_VARIABLE"},
            "new": {"ledger": "./canary-ledger.sh", "setup": "./canary-setup.sh", "refuse_tenants": ["canary-x*"]},
            "own": project.arm(
                "own", model=model, cost="client", command=[sys.executable, "-IS", "agent.py", "canary"]
            ),
        },
        workloads={"fix": {"fixture": "canary-fixture", "prompt": "canary-first", "gates": gates}},
        prices={model: RATES},
    )


def add_what_only_a_real_client_gives(project):
    with ResultsFolder(project.results).claim() as store:
        for trial in list(store.rows(Trial)):
            trial.sessions, trial.refused_hosts = ["canary-session"], ["canary.example.net"]
            trial.denied_tools, trial.withheld_files = ["Bash", "Read(/canary)"], ["canary/conftest.py"]
            if trial.arm == "own" and trial.cost_usd:
                trial.cost_basis = "client"
                trial.cost_usd = trial.client_cost_usd = trial.meter_cost_usd + Decimal("0.001")
            store.save(trial)
        for score in list(store.rows(Score)):
            score.gates[0].note = "the sandbox refused canary.example.net"
            store.save(score)
        assert any("canary" in str(call.raw_usage) for call in store.rows(Call))


def amend_plan(project, reason, **changes):
    project.plan(**changes)
    study = load_plan(project.path)
    register(study, amend(study, reason, ResultsFolder(project.results)))


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """Locked, amended before any run, run, amended again with a new price and a pool, and resumed."""
    with Upstream() as upstream:
        project = Project(tmp_path_factory.mktemp("canary"), upstream)
        upstream.answer_calls(reply)
        write_plan(project)
        planned = load_plan(project.path)
        register(planned, make_lock(planned, {}))
        project.first_registration = shutil.copy(project.path / "plan.prereg.md", project.root)
        amend_plan(project, "Clearer, as in ~/canary/notes", workloads={"fix": {"prompt": "canary-second"}})
        project.run()
        pool = project.workload(tasks="canary-pool.csv", prompt="canary-pool {code}", repeats=2)
        changes = {"design": {"pairs": 3}, "prices": {"test-model": {"input": 3}}, "workloads": {"pool": pool}}
        amend_plan(project, "More data.", **changes)
        project.run()
    add_what_only_a_real_client_gives(project)
    return project


@pytest.fixture(scope="session")
def bundle(study):
    return publish(study.results, study.root.parent / "bundle").folder.path


@pytest.fixture(scope="session")
def rehearsal(tmp_path_factory):
    """With a smoke run. Its sequential design stops `fix` after 4 of 12 pairs, and `other` is not run."""
    with Upstream() as upstream:
        project = Project(tmp_path_factory.mktemp("rehearsal"), upstream)
    project.plan(
        design={"pairs": 12, "stopping": "sequential", "success_rule": "any-lower", "concurrency": 2},
        arms={"new": {"model": "cheap"}},
        workloads={"other": project.workload(pairs=2)},
        prices={"cheap": {"input": 0.1, "output": 0.5}},
    )
    project.run("--rehearse", "--smoke", "--only", "fix", "--out", project.results)
    return project


@pytest.fixture
def forgery(bundle, tmp_path):
    return Forgery(shutil.copytree(bundle, tmp_path / "forged"))
