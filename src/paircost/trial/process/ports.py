"""Ports for programs that have yet to start."""

import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_RANGE = range(20_000, 32_000)  # below those that the kernel gives to connections
_reserved: set[int] = set()


@contextmanager
def reserved_port() -> Iterator[int]:
    """Yield a port that is free on this machine, and that no other trial of this process is given meanwhile."""
    while True:
        if (port := secrets.choice(_RANGE)) not in _reserved:
            with suppress(OSError), socket.socket() as trying:
                trying.bind(("127.0.0.1", port))
                break
    _reserved.add(port)
    try:
        yield port
    finally:
        _reserved.remove(port)
