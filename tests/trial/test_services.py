"""A workload's services."""

import json
import shlex

import pytest
from support.service import ASK, PYTHON, use_counter


@pytest.mark.parametrize(
    ("sandbox", "port", "flags"),
    [("auto", "15432", "--daemon"), ("none", "${PAIRCOST_SERVICE_PORT}", "--daemon")],
)
def test_each_agent_and_each_chain_of_gates_has_its_own(project, sandbox, port, flags):
    use_counter(project, port, flags)
    project.plan(design={"sandbox": sandbox, "concurrency": 2})
    project.run()
    project.cli("score", project.results)
    assert [trial["success"] for trial in project.trials()] == [True] * 4


def test_without_a_sandbox_trials_take_turns_at_a_fixed_port(project):
    use_counter(project, "15433")
    project.plan(design={"concurrency": 2})
    project.run()
    assert [trial["success"] for trial in project.trials()] == [True] * 4


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"run": "echo no licence; exit 3"}, "exited with 3. It said: no licence"),
        ({"run": "sleep 600", "ready_timeout_s": 0.2}, "was not ready in 0.2 s."),
        ({"ready": "test -d ."}, "was not started, because its `ready` passes without it"),
    ],
)
def test_a_service_that_does_not_start_stops_the_run_before_any_call(project, changes, cause):
    use_counter(project, **changes)
    project.plan(design={"sandbox": "auto"})
    assert f"The service db {cause}" in " ".join(project.run(status=2).stderr.split())
    assert not project.upstream.calls


def test_work_that_breaks_a_service_fails(project):
    use_counter(project)
    project.plan(design={"sandbox": "auto", "pairs": 1})
    project.agent('call(); open("poison", "w")')
    project.run()
    assert [trial["success"] for trial in project.trials()] == [False, False]
    assert "cannot read poison\n" in {log.read_text() for log in project.results.glob("trials/*/service-db-*.txt")}


def test_its_files_are_locked_and_may_not_be_the_oracles(project):
    use_counter(project)
    project.cli("lock", "plan.toml")
    project.write("start.txt", "20")
    assert "start.txt" in project.run(status=2).stderr
    project.write("hidden/answers.sql", "")
    use_counter(project, flags="hidden/answers.sql")
    project.plan(workloads={"fix": {"oracle": "hidden"}})
    assert "hidden/answers.sql, which the agent must not see" in " ".join(project.run(status=2).stderr.split())


@pytest.mark.parametrize("sandbox", ["auto", "none"])
def test_the_solution_has_them_and_their_data_in_the_workspace_is_no_part_of_the_work(project, sandbox):
    use_counter(project, run=f"mkdir -p var && mkdir var/db && touch var/db/rows && {PYTHON} counter.py start.txt")
    ask = f"{PYTHON} -c {shlex.quote(ASK)} >done.txt; touch var/db/more var/mine"
    project.agent(f"call(); os.system({ask!r})")
    project.plan(design={"sandbox": sandbox, "pairs": 1}, workloads={"fix": {"solution": ask}})
    project.run()
    assert [trial["success"] for trial in project.trials()] == [True, True]
    for changes in project.results.glob("trials/*/changes.json"):
        assert json.loads(changes.read_text()).keys() - {"var"} == {"done.txt", "var/mine"}


def test_what_a_service_saves_as_it_ends_does_not_reach_the_gates(project):
    saves = 'trap "touch poison; exit" TERM; touch "$TMPDIR/up"; while :; do sleep 1; done'
    service = {"name": "cache", "run": saves, "ready": 'test -f "$TMPDIR/up"'}
    gates = [{"name": "done", "run": "test -f done.txt && test ! -f poison"}]
    project.plan(design={"pairs": 1}, workloads={"fix": {"services": [service], "gates": gates}})
    project.run()
    assert [trial["success"] for trial in project.trials()] == [True, True]


def test_a_services_variables_cannot_take_the_agent_off_the_meter(project):
    service = {"name": "db", "run": "true", "ready": "true", "env": {"CLAUDE_CODE_USE_BEDROCK": "1", "DB": "x"}}
    project.agent('call(); "CLAUDE_CODE_USE_BEDROCK" not in os.environ and os.environ["DB"] and solve()')
    project.plan(design={"pairs": 1}, workloads={"fix": {"services": [service]}})
    project.run()
    assert [trial["success"] for trial in project.trials()] == [True, True]
