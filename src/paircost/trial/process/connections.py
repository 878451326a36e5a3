"""Finding which of a trial's processes holds a connection."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


class TcpSocket(NamedTuple):
    """One end of a connection, or a server's socket."""

    port: int
    far_port: int
    listens: bool = False


def tcp_sockets(process: psutil.Process) -> list[TcpSocket]:
    """Return a process's TCP sockets."""
    if not psutil.LINUX:
        return [
            TcpSocket(each.laddr.port, each.raddr.port if each.raddr else 0, each.status == psutil.CONN_LISTEN)
            for each in process.net_connections("tcp")
        ]
    held = open_descriptors(process)
    if not any(each.startswith("socket:") for each in held):
        return []
    # Its own tables, since a sandbox has a network of its own.
    tables = Path(f"/proc/{process.pid}").glob("net/tcp*")
    rows = [row.split() for table in tables for row in table.read_text().splitlines()]
    own = (row for row in rows if f"socket:[{row[9]}]" in held)
    return [TcpSocket(int(row[1][-4:], 16), int(row[2][-4:], 16), row[3] == "0A") for row in own]


def open_descriptors(process: psutil.Process) -> set[str]:
    """Return what each of a process's descriptors leads to, on Linux."""
    found = set()
    for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            found.add(os.fspath(descriptor.readlink()))
    return found


def has_connection(variable: str, value: str, wanted: TcpSocket) -> bool:
    """Return whether a descendant whose environment has this value holds this connection."""
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error, OSError):
            if process.environ().get(variable) == value and wanted in tcp_sockets(process):
                return True
    return False
