"""The first process in a bubblewrap sandbox. Usage: launcher.py SOCKET PORT,PORT COMMAND...

The sandbox has a loopback of its own. This opens ports on it and hands them to the runner, which serves them from
outside. Then it runs the command and says how that ended, since bubblewrap's own status cannot tell a signal from an
exit, nor its own failure from the command's. With no command, it hands over to `shared_launcher.py`.

It imports the C modules behind `os`, `socket` and `signal`, since those would double the time that it takes to start.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import posix
import sys


def connect(socket_path: str, ports: str) -> _socket.socket | None:
    """Hand the runner its ports. Return the connection to it, once it says to start."""
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)  # with no handler, no signal from inside reaches process 1
    runner = _socket.socket(_socket.AF_UNIX)
    runner.connect(socket_path)
    for port in ports.split(","):
        listener = _socket.socket()
        listener.bind(("127.0.0.1", int(port)))
        listener.listen(1024)
        descriptor = listener.fileno().to_bytes(4, sys.byteorder)
        runner.sendmsg([b"L"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptor)])
        listener.close()
    return runner if runner.recv(1) else None


def main() -> int:
    socket_path, ports, *argv = sys.argv[1:]
    if (runner := connect(socket_path, ports)) is None:
        return 126
    if not argv:
        sys.path.insert(0, socket_path.rpartition("/")[0])
        __import__("shared_launcher").serve(runner.detach())
        return 0
    try:
        ignored_by_python = (_signal.SIGPIPE, _signal.SIGXFSZ)
        child = posix.posix_spawnp(argv[0], argv, _given_environment(), setpgroup=0, setsigdef=ignored_by_python)
    except (OSError, ValueError) as error:
        runner.sendall(b"fault " + str(error).encode(errors="replace"))
        return 127 if isinstance(error, FileNotFoundError) else 126
    while (ended := posix.wait())[0] != child:
        pass
    runner.sendall(b"exit %d" % posix.waitstatus_to_exitcode(ended[1]))
    return 0


def _given_environment() -> dict[bytes, bytes]:
    """Return the environment as it was before Python added its choice of locale."""
    with open("/proc/self/environ", "rb") as given:  # noqa: PTH123
        return dict(entry.partition(b"=")[::2] for entry in given.read().split(b"\0") if entry)


if __name__ == "__main__":
    posix._exit(main())
