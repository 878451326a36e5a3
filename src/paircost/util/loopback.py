"""What the servers that agents call have in common: the meter, and a rehearsal's provider."""

import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager

from aiohttp import web

KEY_HEADERS = ("x-api-key", "authorization", "x-goog-api-key", "api-key")
LARGEST_REQUEST_BYTES = 64 * 1024 * 1024


def offered_keys(request: web.BaseRequest) -> Iterator[str]:
    for name in KEY_HEADERS:
        yield from request.headers.get(name, "").split()[-1:]
    yield request.query.get("key", "")
    yield request.headers.get("authorization", "").partition("Credential=")[2].partition("/")[0]  # an AWS signature's


@asynccontextmanager
async def listening(runner: web.BaseRunner) -> AsyncIterator[str]:
    """Serve on a free loopback port, and yield the address."""
    await runner.setup()
    try:
        listener = socket.create_server(("127.0.0.1", 0))
        await web.SockSite(runner, listener, backlog=1024).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        await runner.cleanup()
