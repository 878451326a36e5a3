"""The sandbox on Linux: new user, mount, process and network namespaces for each command, or for several."""

import asyncio
import logging
import os
import py_compile
import socket
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

from paircost.trial.last_line import tail_of
from paircost.trial.process.commands import Command, Exit, Supervisors
from paircost.trial.sandbox.base import Confinement, SandboxSpec, SecondsLeft
from paircost.trial.sandbox.egress import Egress, ProtocolFactory
from paircost.trial.sandbox.mounts import mount_arguments
from paircost.trial.sandbox.real import RealSandbox
from paircost.trial.sandbox.shared import SharedNamespaces, reported_exit
from paircost.trial.sandbox.temporary import temporary_folder
from paircost.trial.sandbox.view import TMP, View
from paircost.util.file_trees import remove
from paircost.util.threads import in_thread

_log = logging.getLogger(__name__)
_LAUNCHERS = ("launcher", "shared_launcher")
CONTROL_INSIDE = "/.paircost"
_PROXY_PORT = 61080  # above the ports that the kernel hands out, and the same in every trial
_AS_NOBODY = ("--uid", "65534", "--gid", "65534")
_SERVICE_SOCKETS = ("/run/postgresql", "/var/run/postgresql")  # PostgreSQL, as packaged, fails without its own
ISOLATION = (
    *("--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"),
    *("--cap-drop", "ALL", "--die-with-parent", "--new-session", "--as-pid-1"),
)


class Bubblewrap(RealSandbox):
    """Confines commands with `bwrap`. All of a command's processes end with its process namespace."""

    name = "bubblewrap"
    program = "bwrap"
    ends_all_processes = True
    system = (
        *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/nix/store"),
        "/sys/devices/system/cpu",
    )
    advice = (
        "Install bubblewrap with `apt install bubblewrap`, `dnf install bubblewrap` or `pacman -S bubblewrap`. "
        "It needs user namespaces. Ubuntu 23.10 and later restrict them with AppArmor: give bwrap a profile that "
        "allows `userns`, or run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`. "
        "A container must allow them too."
    )

    def ports(self, spec: SandboxSpec, egress: Egress) -> tuple[dict[int, ProtocolFactory], dict[str, str]]:
        """Return what serves each port of a sandbox's loopback, and the variables that name its proxy."""
        services = {port: egress.pipe_to(place) for port, place in self.hosts.loopback_ports.items()}
        if spec.meter:
            services[urlsplit(spec.meter.url).port or 0] = spec.meter.server
        proxy_port = next(port for port in count(_PROXY_PORT) if port not in services)
        services[proxy_port] = egress.proxy()
        return services, egress.variables(proxy_port)

    @asynccontextmanager
    async def _enclose(self, spec: SandboxSpec, view: View, egress: Egress) -> AsyncIterator[Confinement]:
        services, env = self.ports(spec, egress)
        # Root is the only user in its namespace, and tar fails when it cannot give files to their old owners.
        env |= {"TAR_OPTIONS": "--no-same-owner"} if os.getuid() == 0 else {}
        folder = self._unused.pop() if self._unused else await in_thread(self._new_folder)
        async with temporary_folder(spec.writable, folder / "tmp") as own_tmp:
            own_tmp.mkdir()
            if not view.shows(TMP):
                # Not /tmp itself, which may hold the home: Codex then goes without some of its tools.
                name = next(name for number in count() if (name := f"t{number}") not in view.used_in_tmp)
                (own_tmp / name).mkdir()
                env["TMPDIR"] = f"{TMP}/{name}"
            options = [*_AS_NOBODY] if spec.unprivileged and os.getuid() == 0 else []
            for sockets in _SERVICE_SOCKETS if spec.unprivileged else ():
                options += [] if str(Path(sockets).parent) in view.links else ["--tmpfs", sockets]
            namespaces = Namespaces(self.executable, view, services, folder, options, env=env)
            yield SharedNamespaces(namespaces, env=env) if spec.shared else namespaces
        self._unused.append(folder)

    @cached_property
    def _unused(self) -> list[Path]:
        return []

    def _new_folder(self) -> Path:
        """Make a folder for the launcher and its socket. Sandboxes use it in turn, and none can write to it."""
        control = Path(tempfile.mkdtemp(prefix="sandbox-", dir=self.scratch), "control")
        control.mkdir()
        (control / "empty").touch()
        for module in _LAUNCHERS:  # or each command would compile them
            py_compile.compile(str(Path(__file__).with_name(f"{module}.py")), f"{control}/{module}.pyc", doraise=True)
        return control.parent


@dataclass
class Namespaces(Confinement):
    """Starts bubblewrap anew for each command."""

    bwrap: str
    view: View
    services: dict[int, ProtocolFactory]
    folder: Path
    options: Sequence[str] = ()

    async def _run(
        self, supervisors: Supervisors, job: Command, seconds_left: SecondsLeft, stop: asyncio.Event | None
    ) -> Exit:
        return await self.launch(job, lambda confined: supervisors.run(confined, seconds_left, stop))

    async def launch(
        self,
        job: Command,
        execute: Callable[[Command], Awaitable[Exit]],
        on_ready: Callable[[socket.socket], None] = lambda _launcher: None,
    ) -> Exit:
        """Run a job in new namespaces, and serve their ports. `on_ready` is given the connection to the launcher."""
        argv = await in_thread(lambda: self.command_line(job))
        with ExitStack() as stack:
            connection = _LauncherConnection(self.folder / "control", stack)
            serving = asyncio.create_task(connection.serve(self.services, on_ready))
            try:
                ended = await execute(replace(job, argv=argv))
            finally:
                serving.cancel()
                await asyncio.wait([serving])
            report = connection.final_report()
        if reported := reported_exit(report, ended.timed_out):
            return reported
        if ended.code is None or ended.code < 0 or ended.timed_out:
            return ended
        errors = tail_of(job.stderr, 2000)
        _log.info("%s: the sandbox itself %s. Stderr ends: %r", job.label, ended, errors)
        reason = connection.fault or errors.rpartition("\n")[2]
        return ended if connection.launcher else Exit(start_fault=f"The sandbox did not start: {reason}")

    def command_line(self, job: Command) -> list[str]:
        """Ready the private /tmp, and return the command line that runs the job in bubblewrap."""
        control, own_tmp = self.folder / "control", self.folder / "tmp"
        own_tmp.chmod(0o700)
        for name in self.view.used_in_tmp:
            remove(f"{own_tmp}/{name}")  # or bubblewrap would follow a link that the last command left here
        mounts = [
            *mount_arguments(self.view, str(own_tmp), f"{control}/empty"),
            "--ro-bind",
            str(control),
            CONTROL_INSIDE,
        ]
        launcher = [sys.executable, "-I", "-S", f"{CONTROL_INSIDE}/launcher.pyc", f"{CONTROL_INSIDE}/socket"]
        ports = ",".join(map(str, self.services))
        start = ["--remount-ro", "/", "--chdir", str(job.cwd), "--", *launcher, ports, *job.argv]
        return [self.bwrap, "--unshare-user", *ISOLATION, *self.options, *mounts, *start]


class _LauncherConnection:
    """The runner's end of one launcher's connection. It stops listening before the command starts."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self._stack = stack
        self.launcher: socket.socket | None = None  # set once it has been told to start the command
        self.fault: str | None = None
        self._listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        stack.callback(os.close, descriptor := os.open(folder, os.O_PATH))
        self._listener.bind(f"/proc/self/fd/{descriptor}/socket")  # the full path may be too long for a socket
        stack.callback((folder / "socket").unlink)
        self._listener.listen()

    async def serve(self, services: dict[int, ProtocolFactory], on_ready: Callable[[socket.socket], None]) -> None:
        """Serve the launcher's ports, and tell it to start. On a failure, close the socket so that it gives up."""
        try:
            with self._listener:
                await _readable(self._listener)
                launcher = self._stack.enter_context(self._listener.accept()[0])
            with ExitStack() as on_failure:
                on_failure.callback(launcher.shutdown, socket.SHUT_RDWR)
                launcher.setblocking(False)
                for factory in services.values():
                    await self._take_port(launcher, factory)
                launcher.send(b"!")
                on_failure.pop_all()
            self.launcher = launcher
            on_ready(launcher)
        except OSError as error:
            self.fault = str(error)
        except IndexError:  # no port came, and the launcher's own output says why
            pass

    async def _take_port(self, launcher: socket.socket, factory: ProtocolFactory) -> None:
        await _readable(launcher)
        listener = self._stack.enter_context(socket.socket(fileno=socket.recv_fds(launcher, 1, 1)[1][0]))
        server = await asyncio.get_running_loop().create_server(
            factory, sock=listener, backlog=1024, start_serving=False
        )
        self._stack.callback(server.close)  # calls in flight go on
        await server.start_serving()

    def final_report(self) -> str:
        """Return the launcher's `exit STATUS` or `fault TEXT`, or "" if it sent neither."""
        with suppress(OSError):
            if self.launcher:
                return self.launcher.recv(4096).decode(errors="replace")
        return ""


async def _readable(connection: socket.socket) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(connection, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(connection)
