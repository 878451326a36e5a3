"""Finding which of a trial's processes holds a connection."""

import os
from contextlib import suppress
from pathlib import Path

import psutil


def tcp_sockets(process: psutil.Process) -> list[tuple[int, bool]]:
    """Return the local port of each of a process's TCP sockets, and whether it listens."""
    if not psutil.LINUX:
        return [(each.laddr.port, each.status == psutil.CONN_LISTEN) for each in process.net_connections("tcp")]
    held = open_descriptors(process)
    if not any(each.startswith("socket:") for each in held):
        return []
    # Its own tables, since a sandbox has a network of its own.
    tables = Path(f"/proc/{process.pid}").glob("net/tcp*")
    rows = [row.split() for table in tables for row in table.read_text().splitlines()]
    return [(int(row[1].rpartition(":")[2], 16), row[3] == "0A") for row in rows if f"socket:[{row[9]}]" in held]


def open_descriptors(process: psutil.Process) -> set[str]:
    """Return what each of a process's descriptors leads to, on Linux."""
    found = set()
    for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            found.add(os.fspath(descriptor.readlink()))
    return found


def has_connection(variable: str, value: str, port: int) -> bool:
    """Return whether a descendant whose environment has this value holds a connection from this port."""
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error, OSError):
            if process.environ().get(variable) == value and (port, False) in tcp_sockets(process):
                return True
    return False
