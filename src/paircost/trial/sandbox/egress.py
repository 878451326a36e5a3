"""The way out of a sandbox: an HTTP proxy to the allowed hosts, and plain pipes to named ports of this machine."""

import asyncio
import logging
import socket
from asyncio import StreamReader, StreamWriter
from base64 import b64encode
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from paircost.meter.http_proxy import HttpProxy, proxy_for
from paircost.plan.hosts import LOOPBACK_NAMES, HostRules, Place, as_entry, parse_place, place_of

Streams = tuple[StreamReader, StreamWriter]
ProtocolFactory = Callable[[], asyncio.BaseProtocol]

_log = logging.getLogger(__name__)
MOST_CONNECTIONS = 256
MOST_REFUSED_HOSTS = 100
ARM_PROXY = "proxy:proxy@"  # an arm's proxy logs in so, and what it cannot reach is noted with this prefix
_ARM_PROXY_LOGIN = " " + b64encode(ARM_PROXY[:-1].encode()).decode()
_CONNECT_TIMEOUT_S = 30
_END_OF_HEAD = b"\r\n\r\n"
_REPLACED_HEADERS = ("host:", "connection:", "keep-alive:", "proxy-")


class _RefusedError(Exception):
    """The host is not allowed."""


class Egress:
    """Serves one sandbox's connections to the outside, and notes the hosts that it refused."""

    def __init__(self, rules: HostRules, folder: Path) -> None:
        self.rules, self._folder = rules, folder
        self.refused: set[str] = set()
        self.unreachable: set[str] = set()  # allowed, but the connection failed
        self._connections: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_exception: object) -> None:
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    def variables(self, proxy_port: int) -> dict[str, str]:
        """Return the environment variables that send a command's traffic to the proxy."""
        url = f"http://127.0.0.1:{proxy_port}"
        upper = {"HTTP_PROXY": url, "HTTPS_PROXY": url, "NO_PROXY": ",".join([*LOOPBACK_NAMES, "::1", "0.0.0.0"])}
        # With this, some versions of Node print a warning that the model would pay to read. So only where it helps.
        node = {"NODE_USE_ENV_PROXY": "1"} if self.rules.allowed else {}
        return upper | {name.lower(): value for name, value in upper.items()} | node

    def proxy(self) -> ProtocolFactory:
        return self._serving(self._answer)

    def pipe_to(self, target: Place) -> ProtocolFactory:
        async def pipe(client: Streams) -> None:
            await _splice(client, await self._open(target, "http"))

        return self._serving(pipe)

    def _serving(self, handle: Callable[[Streams], Awaitable[None]]) -> ProtocolFactory:
        async def serve(client: Streams) -> None:
            with suppress(OSError, EOFError, asyncio.LimitOverrunError, _RefusedError):
                await handle(client)

        def connected(reader: StreamReader, writer: StreamWriter) -> None:
            if len(self._connections) >= MOST_CONNECTIONS:
                writer.close()
                return
            self._connections.add(task := asyncio.create_task(serve((reader, writer))))
            task.add_done_callback(self._connections.discard)
            task.add_done_callback(lambda _task: writer.close())

        return lambda: asyncio.StreamReaderProtocol(StreamReader(), connected)

    async def _answer(self, client: Streams) -> None:
        reader, writer = client
        first, *headers = (await reader.readuntil(_END_OF_HEAD)).decode("latin-1").split("\r\n")[:-2]
        method, address, *_ = [*first.split(" "), ""]
        tunnel = method == "CONNECT"
        target = parse_place(address) if tunnel else place_of(address) if address.startswith("http://") else None
        if target is None or target.port is None or target.subdomains:
            _reply(writer, "400 Bad Request", "This proxy takes CONNECT host:port, or an http:// address.")
            return
        from_arm_proxy = any(header.endswith(_ARM_PROXY_LOGIN) for header in headers)
        try:
            server = await self._open(target, "https" if tunnel else "http")
        except _RefusedError as refusal:
            if str(refusal) in self.refused and from_arm_proxy:
                self.refused.add(f"{ARM_PROXY}{refusal}")
            _reply(writer, "403 Forbidden", f"The sandbox does not allow {refusal}.")
            return
        except OSError:
            if len(self.unreachable) < MOST_REFUSED_HOSTS:
                self.unreachable.add(as_entry(target))
                if from_arm_proxy:
                    self.refused.add(ARM_PROXY + as_entry(target))
            _reply(writer, "502 Bad Gateway", f"{target} cannot be reached.")
            return
        if from_arm_proxy:  # it may have tried again
            self.refused.discard(ARM_PROXY + as_entry(target))
        if tunnel:
            writer.write(_head("HTTP/1.1 200 Connection established"))
        else:
            server[1].write(_plain_request(method, address, headers, target))
        await _splice(client, server)

    async def _open(self, target: Place, scheme: str) -> Streams:
        """Connect to an allowed host, at the very address that was checked. A refused one is not even looked up."""
        if not self.rules.allows(target):
            raise self._refusal(as_entry(target))
        async with asyncio.timeout(_CONNECT_TIMEOUT_S):
            if outer_proxy := proxy_for(f"{scheme}://{target}"):
                return await _tunnel_through(outer_proxy, target)
            found = await asyncio.get_running_loop().getaddrinfo(target.host, target.port, type=socket.SOCK_STREAM)
            addresses = [str(each[4][0]) for each in found if self.rules.allows_address(target, str(each[4][0]))]
            if not addresses:
                raise self._refusal(str(target))
            for address in addresses[:-1]:
                with suppress(OSError):
                    return await asyncio.open_connection(address, target.port)
            return await asyncio.open_connection(addresses[-1], target.port)

    def _refusal(self, entry: str) -> _RefusedError:
        if entry not in self.refused and len(self.refused) < MOST_REFUSED_HOSTS:
            _log.info("The sandbox of %s refused a connection to %s", self._folder, entry)
            self.refused.add(entry)
        return _RefusedError(entry)


def _plain_request(method: str, address: str, headers: list[str], target: Place) -> bytes:
    """Return the head to forward. It closes the connection, since the client's next request may be for another host."""
    url = urlsplit(address)
    host = as_entry(target) if target.port == 80 else str(target)
    path = (url.path or "/") + (f"?{url.query}" if url.query else "")
    kept = [header for header in headers if not header.lower().startswith(_REPLACED_HEADERS)]
    return _head(f"{method} {path} HTTP/1.1", f"Host: {host}", "Connection: close", *kept)


def _head(*lines: str) -> bytes:
    return "\r\n".join(lines).encode("latin-1") + _END_OF_HEAD


def _reply(writer: StreamWriter, status: str, text: str) -> None:
    body = f"{text}\n".encode()
    writer.write(_head(f"HTTP/1.1 {status}", f"Content-Length: {len(body)}", "Connection: close") + body)


async def _tunnel_through(proxy: HttpProxy, target: Place) -> Streams:
    """Connect through the user's own proxy. That reaches any host, so even plain HTTP goes in a tunnel."""
    if (place := place_of(proxy.url)) is None:
        raise ConnectionError
    credentials = [f"{name}: {value}" for name, value in proxy.headers.items()]
    reader, writer = await asyncio.open_connection(place.host, place.port, ssl=proxy.url.startswith("https:"))
    with ExitStack() as on_failure:
        on_failure.callback(writer.close)
        writer.write(_head(f"CONNECT {target} HTTP/1.1", f"Host: {target}", *credentials))
        if not (await reader.readuntil(_END_OF_HEAD)).partition(b" ")[2].startswith(b"200"):
            raise ConnectionError
        on_failure.pop_all()
    return reader, writer


async def _splice(client: Streams, server: Streams) -> None:
    with closing(server[1]):
        await asyncio.gather(_copy(client[0], server[1]), _copy(server[0], client[1]))


async def _copy(reader: StreamReader, writer: StreamWriter) -> None:
    while piece := await reader.read(2**18):
        writer.write(piece)
        await writer.drain()
    if writer.can_write_eof():
        writer.write_eof()
    else:
        writer.close()
