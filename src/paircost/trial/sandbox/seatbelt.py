"""The sandbox on macOS: a Seatbelt profile for `sandbox-exec`."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import replace
from urllib.parse import urlsplit

from paircost.trial.sandbox.base import Confinement, SandboxSpec
from paircost.trial.sandbox.egress import Egress
from paircost.trial.sandbox.real import RealSandbox
from paircost.trial.sandbox.temporary import temporary_folder
from paircost.trial.sandbox.view import Access, View

# The sysctls are listed because `kern.procargs2` gives away any process's environment.
_BASE = """\
(version 1)
(deny default)
(allow process-exec process-fork ipc-posix-sem ipc-posix-shm ipc-sysv-shm pseudo-tty user-preference-read)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read
  (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name-prefix "kern.max") (sysctl-name-prefix "vm.") (sysctl-name-prefix "sysctl.")
  (sysctl-name-prefix "kern.proc.pid.")
  (sysctl-name "kern.argmax" "kern.boottime" "kern.hostname" "kern.ngroups" "kern.usrstack64" "kern.version"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.system.logger"
  "com.apple.system.notification_center" "com.apple.bsd.dirhelper"
  "com.apple.cfprefsd.daemon" "com.apple.cfprefsd.agent") (local-name "com.apple.cfprefsd.agent"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write* file-ioctl (literal "/dev/null") (literal "/dev/zero") (literal "/dev/ptmx")
  (literal "/dev/dtracehelper") (subpath "/dev/fd") (regex #"^/dev/ttys[0-9]+$"))"""
_FILE_RULES = {
    Access.HIDE: ["deny file-read* file-map-executable"],
    Access.READ: ["allow file-read* file-map-executable"],
    Access.WRITE: ["allow file-read* file-map-executable file-write*", "allow network-bind network-outbound"],
}
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"})


class Seatbelt(RealSandbox):
    """Confines commands with `sandbox-exec`. A daemon can outlive its command there."""

    name = "seatbelt"
    program = "/usr/bin/sandbox-exec"
    system = (
        *("/usr", "/bin", "/sbin", "/etc", "/opt", "/nix/store", "/var/select", "/var/db/timezone", "/var/db/dyld"),
        *("/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes", "/Applications/Xcode.app"),
        *("/Library/Apple", "/Library/Developer", "/Library/Frameworks", "/Library/Java"),
    )
    advice = "`sandbox-exec` comes with macOS, but cannot start inside another sandbox: run from a plain terminal."

    @asynccontextmanager
    async def _enclose(self, spec: SandboxSpec, view: View, egress: Egress) -> AsyncIterator[Confinement]:
        with closing(await asyncio.get_running_loop().create_server(egress.proxy(), "127.0.0.1", 0)) as proxy:
            proxy_port = proxy.sockets[0].getsockname()[1]
            ports = [proxy_port, *(port for port, to in self.hosts.loopback_ports.items() if self.hosts.allows(to))]
            if spec.meter:
                ports.append(urlsplit(spec.meter.url).port)
            async with temporary_folder(spec.writable) as folder:
                view = replace(view, rules=view.rules | {str(folder): Access.WRITE})
                env = egress.variables(proxy_port) | dict.fromkeys(("TMPDIR", "CLAUDE_CODE_TMPDIR"), str(folder))
                # For a program that cannot start, a shell gives 126 or 127, where sandbox-exec gives 71.
                prefix = [self.executable, "-p", profile(view, ports, spec.ports), "/bin/sh", "-c", 'exec "$@"', "sh"]
                yield Confinement(env=env, prefix=prefix)


def profile(view: View, ports: Iterable[int], own_ports: Sequence[int] = ()) -> str:
    """Return a view's profile. The last rule that matches decides, and a view lists each folder before its content."""
    lines = [_BASE]
    for path, access in view.rules.items():
        lines += [f"({rule} (subpath {_quoted(path)}))" for rule in _FILE_RULES[access]]
    lines.append("(allow file-read-metadata)")  # to follow a path, a program must look at each folder on the way
    lines.append("(allow system-socket (socket-domain AF_UNIX))")
    lines += [f'(allow network-outbound (remote tcp "localhost:{port}"))' for port in (*ports, *own_ports)]
    lines += [f'(allow network-bind network-inbound (local tcp "localhost:{port}"))' for port in own_ports]
    return "\n".join(lines)


def _quoted(path: str) -> str:
    return f'"{path.translate(_ESCAPES)}"'
