"""Several commands in one confinement, with a sandbox and without."""

import asyncio
import os
import secrets
from dataclasses import replace

import psutil
import pytest

from paircost.trial.process.commands import Command, Exit, Supervisors, countdown
from paircost.trial.sandbox import working_sandbox
from paircost.trial.sandbox.base import Sandbox, SandboxSpec

pytestmark = pytest.mark.parametrize("sandboxed", [True, False])


class Shell:
    def __init__(self, confinement, supervisors, folder):
        self.confinement, self.supervisors, self.folder = confinement, supervisors, folder

    def job(self, script):
        output = self.folder.parent / secrets.token_hex(4)
        return Command(["sh", "-c", script], self.folder, {"PATH": os.defpath} | self.confinement.env, output, output)

    async def run(self, script, seconds=30, **changes):
        job = replace(self.job(script), **changes)
        return await self.confinement.run(self.supervisors, job, countdown(seconds)), job.stdout.read_text()


def within(machine, sandboxed, steps, **spec):
    async def run():
        sandbox = await working_sandbox([], [], machine.scratch) if sandboxed else Sandbox()
        (folder := machine.scratch / "trial").mkdir()
        with Supervisors() as supervisors:
            async with sandbox.confine(SandboxSpec(folder, shared=True, **spec)) as confinement:
                await steps(Shell(confinement, supervisors, folder))
            assert not [each for each in psutil.Process().children(recursive=True) if each.name() == "sleep"]

    asyncio.run(run())


def alive(name):
    return f"grep -qs 'State:.[RSD]' /proc/$(cat {name})/status"


def test_a_command_ends_its_own_processes_and_spares_the_others(machine, sandboxed):
    async def steps(shell):
        server = shell.job("echo $$ > server; sleep 600")
        async with shell.confinement.background(shell.supervisors, server) as serving:
            await shell.run("until test -s server; do sleep 0.01; done")
            await shell.run("setsid sleep 600 & echo $! > kept", leave_running=True)
            assert await shell.run("setsid sleep 600 & echo $! > stray; echo hi; exit 3") == (Exit(3), "hi\n")
            found = [(await shell.run(alive(name)))[0].code == 0 for name in ("server", "kept", "stray")]
            assert found == [True, True, False]
            assert not serving.done()
        assert serving.result() == Exit(-9 if sandboxed else -15)

    within(machine, sandboxed, steps)


def test_a_time_out_and_a_missing_program_leave_the_confinement_working(machine, sandboxed):
    async def steps(shell):
        for leave_running in (False, True):
            assert (await shell.run("sleep 600", 0.05, leave_running=leave_running))[0].timed_out
            ended, _ = await shell.run("", argv=["no-such-program"], leave_running=leave_running)
            assert "no-such-program" in ended.start_fault
        assert await shell.run("ls /proc/self/fd") == (Exit(0), "0\n1\n2\n3\n")

    within(machine, sandboxed, steps)


def test_root_can_be_an_ordinary_user_in_a_sandbox(machine, sandboxed):
    async def steps(shell):
        assert await shell.run("touch mine && id -u") == (Exit(0), f"{os.getuid() or 65534 * sandboxed}\n")

    within(machine, sandboxed, steps, unprivileged=True)
