"""An arm's proxy, with a stand-in that a plan can make misbehave."""

import json
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from aiohttp import web
from support.project import RATES, REAL_KEY, need_client, wait_for
from support.proxy import use_proxy
from support.service import use_counter

from paircost.trial.process.connections import TcpSocket, has_connection


def costs(project):
    return {trial["arm"]: round(trial["cost_usd"], 6) for trial in project.trials()}


@pytest.mark.parametrize("sandbox", ["auto", "none"])
def test_hidden_calls_are_billed_and_the_proxy_leaves_nothing_in_the_work(project, sandbox):
    use_proxy(project, {"hidden": 1, "late": 1}, sandbox=sandbox, pairs=2, concurrency=2)
    project.run()
    assert costs(project) == {"plain": 0.003, "new": 0.009}
    assert len(project.upstream.calls) == 8 and all(trial["success"] for trial in project.trials())
    assert {call.headers["x-api-key"] for call in project.upstream.calls} == {REAL_KEY}
    changes = [json.loads(path.read_text()) for path in project.results.glob("trials/*/changes.json")]
    assert changes == [{"done.txt": "added"}] * 4


def test_a_proxy_may_choose_another_model(project):
    use_proxy(project, {"model": "cheap-model"})
    project.plan(prices={"cheap-model": {name: rate / 2 for name, rate in RATES.items()}})
    project.run()
    assert costs(project) == {"plain": 0.003, "new": 0.0015}


def test_the_cap_holds_against_a_proxys_own_calls(project):
    use_proxy(project, {"hidden": 200})
    project.plan(limits={"trial_cap_usd": 0.02})
    project.run()
    (trial,) = (each for each in project.trials() if each["arm"] == "new")
    assert trial["ending"] == "trial_cap" and len(project.upstream.calls) <= 8
    assert trial["cost_usd"] == pytest.approx(0.003 * (len(project.upstream.calls) - 1))


@pytest.mark.parametrize(
    ("sandbox", "fault", "cause"),
    [
        ("none", "crash", "exited with 1 before the trial's end. Its output ends: bad settings"),
        ("auto", "deaf", "did not listen on 127.0.0.1:$PAIRCOST_PROXY_PORT within 0.5 s"),
        ("auto", "die", "exited with 7 before the trial's end. Its output ends: out of memory"),
        ("none", "swallow", "passed no model call to $PAIRCOST_METER_URL"),
        ("auto", "tell", "was bypassed: the agent called the meter itself"),
        ("none", "tell", "was bypassed"),
    ],
)
def test_a_broken_proxy_voids_the_pair_with_the_cause(project, sandbox, fault, cause):
    use_proxy(project, {"fault": fault}, sandbox=sandbox)
    proxy = {"ready_timeout_s": 0.5} if fault == "deaf" else {}
    project.plan(limits={"reruns": 0}, arms={"new": {"proxy": proxy}})
    project.agent(f"""
        call()
        if os.path.exists(told := "../proxy/meter"):
            os.environ["PAIRCOST_METER_URL"] = open(told).read()
            call()
        if ARM == "new" and {fault == "die"}:
            time.sleep(600)
        solve()
    """)
    assert f"The proxy {cause}" in " ".join(project.run(status=3).stderr.split())
    assert project.reasons() == ["arm_unresolved"]


@pytest.mark.parametrize(
    ("is_provider", "listed", "cause"),
    [(False, False, "could not reach {}, and may have run"), (True, True, "called {} itself"), (False, True, None)],
)
def test_a_proxy_that_carries_on_after_a_refusal_counts_only_if_the_plan_says_so(project, is_provider, listed, cause):
    with socket.create_server(("127.0.0.1", 0)) as other:
        host = project.upstream.url.removeprefix("http://") if is_provider else f"127.0.0.1:{other.getsockname()[1]}"
        use_proxy(project, {"fetch": host}, sandbox="auto")
        project.plan(arms={"new": {"proxy": {"works_without": [host] * listed}}})
        ran = project.run(status=3 if cause else 0)
    assert f"The proxy {cause.format(host)}" in " ".join(ran.stderr.split()) if cause else "refused" not in ran.stdout
    assert project.reasons() == ["arm_unresolved" if cause else None]


def test_a_proxy_that_cannot_reach_an_allowed_host_does_not_count(project):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{closed.getsockname()[1]}"
        use_proxy(project, {"fetch": host}, sandbox="auto", allow_hosts=[host])
        assert f"The proxy could not reach {host}" in " ".join(project.run(status=3).stderr.split())


def test_a_connection_to_the_proxy_is_not_taken_for_one_to_the_meter():
    with socket.create_server(("127.0.0.1", 0)) as proxy, socket.create_connection(proxy.getsockname()) as client:
        port, proxy_port = client.getsockname()[1], proxy.getsockname()[1]
        with subprocess.Popen(["/bin/cat"], stdin=subprocess.PIPE, stdout=client, env={"AGENT": "1"}):
            wait_for(lambda: has_connection("AGENT", "1", TcpSocket(port, proxy_port)))
            assert not has_connection("AGENT", "1", TcpSocket(port, proxy_port + 1))


def test_its_settings_and_its_program_are_locked(project):
    use_proxy(project, {})
    program = project.root / "bin" / "squeeze"
    project.write(program, f'#!/bin/sh\nexec {sys.executable} "$@"\n')
    project.env["PATH"] += f":{program.parent}"
    project.plan(arms={"new": {"proxy": {"command": "squeeze proxy.py $PAIRCOST_PROXY_PORT --settings=proxy.json"}}})
    project.cli("lock", "plan.toml")
    for changed, text, status in (("proxy.json", "proxy.json", 2), ("proxy.py", "proxy.py", 2), (program, "proxy", 4)):
        before = (project.path / changed).read_text()
        project.write(changed, before + "\n")
        assert text in project.run(status=status).stderr
        project.write(changed, before)
    assert not project.upstream.calls


@pytest.mark.parametrize(
    ("arm", "settings", "message"),
    [
        ({"proxy": {"command": "no-such-proxy --port 1"}}, {}, "no-such-proxy cannot be run"),
        ({"cost": "client"}, {}, "only the meter sees every call"),
        ({}, {"api_key": REAL_KEY}, "proxy.json holds the key that is in TEST_KEY"),
    ],
)
def test_a_proxy_that_cannot_be_right_is_refused_before_any_call(project, arm, settings, message):
    use_proxy(project, settings)
    project.plan(arms={"new": arm})
    assert message in " ".join(project.run(status=2).stderr.split())
    assert not project.upstream.calls


def test_both_arms_of_a_rehearsed_pair_play_one_script(project):
    use_proxy(project, {}, pairs=4)
    project.use_client("shell", "claude-sonnet-4-6")
    project.plan(workloads={"fix": {"solution": "touch done.txt"}})
    project.run("--rehearse")
    (folder,) = (project.path / "rehearsals").glob("test-*")
    turns = {arm: [each["turns"] for each in project.trials(folder) if each["arm"] == arm] for arm in ("plain", "new")}
    assert turns["plain"] == turns["new"] and len(set(turns["new"])) > 1


def test_a_grind_bills_its_proxy_and_starts_its_services(project):
    use_proxy(project, {"hidden": 1}, sandbox="auto")
    use_counter(project)
    project.write("pool.csv", "task\na\n")
    project.plan(baseline="new", arms={"plain": None}, grind={}, workloads={"fix": {"tasks": "pool.csv"}})
    project.cli("grind", "plan.toml")
    (trial,) = project.trials("results/test-grind")
    assert trial["success"] and trial["cost_usd"] == pytest.approx(0.006)


@pytest.mark.parametrize(("sandbox", "how"), [("auto", signal.SIGTERM), ("none", signal.SIGKILL)])
def test_no_proxy_or_service_outlives_the_runner(project, sandbox, how):
    use_proxy(project, {}, sandbox=sandbox)
    use_counter(project, flags="--daemon")
    project.agent("call(); time.sleep(600 if ARM == 'new' else 0)")
    with project.start("run", "plan.toml") as run:
        wait_for(lambda: any(call.json["arm"] == "new" for call in project.upstream.calls))
        started = psutil.Process(run.pid).children(recursive=True)
        assert {"proxy.py", "counter.py"} <= {Path(word).name for each in started for word in each.cmdline()}
        run.send_signal(how)
        assert "Traceback" not in run.communicate(timeout=60)[1]
    wait_for(lambda: not any(map(is_alive, started)))


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.heavy
def test_an_mcp_server_that_the_meter_relays_is_no_bypass(project):
    async def answer(_request, seen):
        if seen.path != "/mcp":
            return None
        if seen.method != "POST" or "id" not in seen.json:
            return web.Response(status=202 if seen.method == "POST" else 405)
        result = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}}
        return web.json_response({"jsonrpc": "2.0", "id": seen.json["id"], "result": result})

    need_client("claude")
    use_proxy(project, {})
    project.use_client("claude-code", "claude-sonnet-4-6")
    project.upstream.answer = answer
    project.plan(arms={"new": {"mcp_servers": {"tracker": {"url": f"{project.upstream.url}/mcp"}}}})
    project.run()
    assert project.reasons() == [None] and "/mcp" in {seen.path for seen in project.upstream.seen}


def test_two_commands_of_a_proxy_are_never_pooled(project):
    use_proxy(project, {})
    project.run()
    command = project.data["arms"]["new"]["proxy"]["command"]
    project.plan(design={"pairs": 2}, arms={"new": {"proxy": {"command": [*command, "--harder"]}}})
    project.cli("amend", "plan.toml", "--reason", "Another setting.")
    assert "arms: new changed after pairs were measured" in project.run(status=2).stderr
