"""After any kind of stop, the same command goes on."""

import asyncio
import os
import random
import resource
import signal
import time
from collections import Counter

import psutil
import pytest
from support.project import wait_for
from support.upstream import message

SLEEPY = """
    import subprocess
    daemon = subprocess.Popen(["sleep", "600"], start_new_session=True, env={"PATH": "/usr/bin:/bin"})
    call(pids=[os.getpid(), daemon.pid])
    solve()
"""


def all_gone(project):
    pids = [pid for call in project.upstream.calls for pid in call.json["pids"]]
    return not any(map(psutil.pid_exists, pids))


def hold_call(project, held):
    async def answer(_request, _seen):
        await asyncio.sleep(60 if len(project.upstream.calls) == held else 0)
        return message()

    project.upstream.answer = answer


def test_a_broken_pair_runs_again_whole_and_earlier_spend_still_counts(project):
    def reply(number, _seen):
        return message(input_tokens=20_000 if number % 2 else 30_000, output_tokens=0)

    project.upstream.answer_calls(reply)
    project.write("pool.csv", "task\na\nb\n")
    stall = project.root / "stall"
    project.agent(f"""
        call()
        while os.path.exists({str(stall)!r}): time.sleep(0.01)
        call()
        solve()
    """)
    project.plan(workloads={"fix": {"tasks": "pool.csv", "repeats": 2}})
    project.upstream.answer_calls(
        lambda number, seen: (number == 11 and stall.touch()) or reply(number - (number > 11), seen)
    )
    with project.start("run", "plan.toml") as runner:
        wait_for(lambda: stall.exists() and float(project.recording().spend.held) == pytest.approx(0.54))
        runner.kill()
    stall.unlink()
    project.run()

    recording = project.recording()
    assert project.reasons() == [None, None, "interrupted", None, None]
    assert sum(each.counts for each in recording.trials) == 8
    assert float(recording.spend.held) == float(recording.spend.recorded) == pytest.approx(0.94)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_to_the_whole_group_leaves_no_agent_and_holds_the_call_in_flight(project, stop):
    project.agent(SLEEPY)
    hold_call(project, 3)
    with project.start("run", "plan.toml", start_new_session=True) as runner:
        wait_for(lambda: len(project.upstream.calls) == 3)
        assert "Another paircost is running" in project.run(status=2).stderr
        assert len(project.trials()) == 3, "the record is readable while it is written"
        os.killpg(runner.pid, stop)
        said = runner.communicate()[1]
    assert runner.returncode == (-stop if stop == signal.SIGKILL else 3) and "Traceback" not in said
    wait_for(lambda: all_gone(project), seconds=10)

    project.run()
    assert project.reasons() == [None, "interrupted", None]
    spend = project.recording().spend
    assert float(spend.certain) == pytest.approx(0.012) and float(spend.recorded) > 0.015
    assert list((project.root / "tmp").iterdir()) == []


def test_a_deadline_ends_the_pair_under_way(project):
    project.agent(SLEEPY)
    hold_call(project, 3)
    assert "45m" in project.run("--deadline", "soon", status=2).stderr
    assert "deadline" in project.run("--deadline", "8s", status=3).stderr
    assert all_gone(project)
    project.run("--deadline", "1h30m")
    assert project.reasons().count(None) == 2


def test_a_full_disk_stops_the_spending_and_loses_nothing(project):
    def no_file_above_400_kb():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    project.plan(design={"pairs": 8})
    assert "Cannot write the record" in project.run(status=3, preexec_fn=no_file_above_400_kb).stderr
    assert 0 < len(project.upstream.calls) < 16
    project.run()
    recording = project.recording()
    assert sum(each.counts for each in recording.trials) == 16
    assert float(recording.spend.recorded) >= 0.003 * len(project.upstream.calls) - 1e-9


def test_kills_at_random_moments_lose_no_pair_and_no_dollar(project, request):
    chance, (kills, pairs) = random.Random(7), (50, 120) if request.config.getoption("--soak") else (20, 50)
    project.agent("call(pids=[os.getpid()]); call(pids=[]); solve()")
    project.plan(design={"pairs": pairs, "warmup": 1, "concurrency": 3})
    for _kill in range(kills):
        calls_before = len(project.upstream.calls)
        with project.start("run", "plan.toml") as runner:
            if chance.random() < 0.8:
                target = calls_before + chance.randint(1, 12)
                wait_for(lambda target=target: len(project.upstream.calls) >= target)
                time.sleep(chance.uniform(0, 0.03))
            else:
                time.sleep(chance.uniform(0, 0.8))
            runner.kill()
        if project.upstream.calls:
            assert float(project.recording().spend.recorded) >= 0.003 * len(project.upstream.calls) - 1e-9
    assert 0 < project.reasons().count(None) < pairs
    project.run()

    recording = project.recording()
    counted = Counter((each.attempt.pair, each.trial.arm) for each in recording.trials if each.counts)
    assert counted == {(pair, arm): 1 for pair in range(1, pairs + 1) for arm in ("plain", "new")}
    assert all(each.score.success and float(each.trial.cost_usd) == 0.006 for each in recording.trials if each.counts)
    assert float(recording.spend.certain) <= 0.003 * len(project.upstream.calls) <= float(recording.spend.recorded)
    assert all_gone(project)
