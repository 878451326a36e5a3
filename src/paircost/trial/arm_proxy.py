"""An arm's proxy, which runs inside one trial between the client and the meter."""

import asyncio
import json
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from paircost.agents.environment import meter_variables
from paircost.meter.session import TrialSession
from paircost.plan.commands import Invocation
from paircost.plan.hosts import as_entry, place_of
from paircost.record.rows import CallState
from paircost.trial.process.commands import Command, Exit, Supervisors, countdown
from paircost.trial.process.connections import TcpSocket, has_connection
from paircost.trial.process.output import quoted_ending
from paircost.trial.sandbox.base import Confinement
from paircost.trial.sandbox.egress import ARM_PROXY
from paircost.trial.workspace.workspace import Workspace
from paircost.usage.base import DEFAULT_UPSTREAMS
from paircost.util.threads import in_thread
from paircost.util.wording import join_truncated

_WAYS_OUT = ("HTTP_PROXY", "HTTPS_PROXY")
_QUIET_S = 0.25
_LONGEST_WAIT_FOR_QUIET_S = 30
_UNTIL_IT_LISTENS = """\
import _socket, sys, time
while _socket.socket().connect_ex(("127.0.0.1", int(sys.argv[1]))):
    time.sleep(0.02)
"""


class ArmProxy:
    """Starts a trial's proxy, and finds out whether the trial's calls really went through it."""

    def __init__(self, command: Invocation, port: int, meter_url: str, session: TrialSession, log: Path) -> None:
        self.url = f"http://127.0.0.1:{port}"
        self.failed = asyncio.Event()
        self._command, self.port, self._meter_url, self._session, self._log = command, port, meter_url, session, log
        self.fault: str | None = None  # why the trial did not measure it
        self._callers: set[int] = set()

    @asynccontextmanager
    async def running(
        self,
        confinement: Confinement,
        supervisors: Supervisors,
        workspace: Workspace,
        env: Mapping[str, str],
        timeout_s: float,
    ) -> AsyncIterator[None]:
        """Run it for the block, which begins once its port accepts a connection or it has `failed`."""
        home = workspace.root / "proxy"  # what it writes is no part of the agent's work or settings
        home.mkdir(exist_ok=True)
        own = {"HOME": str(home), "PAIRCOST_PROXY_PORT": str(self.port)}
        own |= {
            name: url.replace("://", f"://{ARM_PROXY}")
            for name, url in confinement.env.items()
            if name.upper() in _WAYS_OUT
        }
        env = {**env, **self._command.env, **meter_variables(self._meter_url, self._session), **own}
        label = f"Trial {self._session.trial_id}: the proxy"
        job = Command(self._command.argv, home, env, self._log, self._log, label)
        argv = [sys.executable, "-I", "-S", "-c", _UNTIL_IT_LISTENS, str(self.port)]
        # Its end must not take any of the proxy's processes with it.
        probe = replace(job, argv=argv, label=f"{label}'s probe", leave_running=True)
        async with confinement.background(supervisors, job) as running:
            running.add_done_callback(self._on_end)
            try:
                if (await confinement.run(supervisors, probe, countdown(timeout_s), self.failed)).code != 0:
                    self._fail(f"did not listen on 127.0.0.1:$PAIRCOST_PROXY_PORT within {timeout_s:g} s")
                self._session.check_caller = self._check_caller
                yield
            finally:
                running.remove_done_callback(self._on_end)

    async def _check_caller(self, port: int) -> None:
        """Fail if the meter's caller at this port is one of the agent's own processes."""
        if port not in self._callers:
            self._callers.add(port)
            # The agent's connection to the proxy may have been given the same port, so both ends must match.
            to_meter = TcpSocket(port, urlsplit(self._meter_url).port or 0)
            if await in_thread(has_connection, "PAIRCOST_METER_URL", self.url, to_meter):
                self._fail("was bypassed: the agent called the meter itself")

    async def until_quiet(self) -> None:
        """Give it time for the calls that it makes after the agent's last."""
        left, seen = countdown(_LONGEST_WAIT_FOR_QUIET_S), -1
        while (self._session.in_flight or seen != len(self._session.calls)) and left() > 0:
            if self._session.stop or self.failed.is_set():
                break
            seen = len(self._session.calls)
            await asyncio.sleep(_QUIET_S)

    def judge(self, refused: set[str], works_without: Sequence[str]) -> None:
        """After the agent's end, look for faults that made no noise. Take the proxy's own hosts out of `refused`."""
        own = sorted(each.removeprefix(ARM_PROXY) for each in refused if each.startswith(ARM_PROXY))
        refused -= {*own, *(ARM_PROXY + host for host in own)}
        if self._session.stop and self._session.stop.reason != "trial_cap":
            return
        if apis := [host for host in own if host in self._api_hosts()]:
            self._fail(f"called {join_truncated(apis)} itself, past the meter. Point it at $PAIRCOST_METER_URL")
        if not self._session.stop and all(call.state is CallState.FREE for call in self._session.calls):
            self._fail("passed no model call to $PAIRCOST_METER_URL, with the trial's key")
        # One that lacks a download is apt to pass requests on unchanged, and to look as if it saved nothing.
        if lacked := [host for host in own if host not in works_without]:
            self._fail(
                f"could not reach {join_truncated(lacked)}, and may have run without a part of itself. On a machine "
                f"that reaches them, allow them under [design]: allow_hosts = {json.dumps(lacked)}. List in the "
                "proxy's `works_without` only those that it does not need, such as its telemetry's. Plans that need "
                "no network are in docs/recipes.md",
                quote=False,
            )

    def _api_hosts(self) -> set[str]:
        upstreams = [*DEFAULT_UPSTREAMS.values(), *(route.upstream for route in self._session.routes.values())]
        return {as_entry(place) for place in map(place_of, upstreams) if place}

    def _on_end(self, running: asyncio.Task[Exit]) -> None:
        if not (self._session.stop or running.cancelled() or running.exception()):
            advice = ", and must stay in the foreground" * (running.result().code == 0)
            self._fail(f"{running.result()} before the trial's end{advice}")

    def _fail(self, what: str, *, quote: bool = True) -> None:
        self.fault = self.fault or f"The proxy {what}.{quoted_ending('Its output ends', self._log) if quote else ''}"
        self.failed.set()
