"""A workload's services, with a stand-in that counts its requests."""

import shlex
import sys

import pytest

PYTHON = f"{shlex.quote(sys.executable)} -IS"
COUNTER = """\
import itertools, os, socket, sys
if os.path.exists("poison"):
    sys.exit("cannot read poison")
server = socket.create_server(("127.0.0.1", int(os.environ["PORT"])))
if "--daemon" in sys.argv and os.fork():
    sys.exit()
for number in itertools.count(int(open(sys.argv[1]).read())):
    with server.accept()[0] as client:
        client.send(b"%d" % number)
"""
ASK = 'import os, socket; print(int(socket.create_connection(("127.0.0.1", int(os.environ["PORT"]))).recv(9)))'


def use_counter(project, port="$PAIRCOST_SERVICE_PORT", flags="", **changes):
    """`ready` takes the number 10, so whoever is next gets 11 from a clean service."""
    project.write("counter.py", COUNTER)
    project.write("start.txt", "10")
    ask = f"{PYTHON} -c {shlex.quote(ASK)}"
    service = {"name": "db", "run": f"{PYTHON} counter.py start.txt {flags}", "ready": ask, "env": {"PORT": port}}
    gates = [
        {"name": "clean", "run": f'test "$({ask})" = 11'},
        {"name": "same", "run": f'test "$({ask})" = 12 && test "$(cat done.txt)" = 11'},
    ]
    project.agent(f"call(); os.system({ask + ' > done.txt'!r})")
    project.plan(workloads={"fix": {"services": [service | changes], "gates": gates, "solution": "echo 11 >done.txt"}})


@pytest.mark.parametrize(
    ("sandbox", "port", "flags"),
    [("auto", "15432", ""), ("auto", "15432", "--daemon"), ("none", "${PAIRCOST_SERVICE_PORT}", "--daemon")],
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
