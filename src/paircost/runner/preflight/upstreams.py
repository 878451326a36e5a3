"""Whether anything listens at an arm's own upstream."""

import asyncio
import os

from paircost.errors import BadInputError
from paircost.meter.http_proxy import proxy_for
from paircost.plan.hosts import place_of
from paircost.plan.schema import Arm

_TIMEOUT_S = 10


async def refuse_unreachable(name: str, arm: Arm) -> None:
    """Raise unless a connection opens, to the upstream or to the HTTP proxy before it. Nothing is sent."""
    if arm.upstream is None or arm.setup:  # a `setup` hook may start it, or name another
        return
    proxy = proxy_for(arm.upstream)
    if (place := place_of(proxy.url if proxy else arm.upstream)) is None:
        return
    try:
        _reader, writer = await asyncio.wait_for(asyncio.open_connection(place.host, place.port), _TIMEOUT_S)
    except OSError as error:
        known = os.strerror(error.errno) if (error.errno or 0) > 0 and error.errno else error.strerror
        cause = known or (f"no answer in {_TIMEOUT_S} seconds" if isinstance(error, TimeoutError) else "no connection")
        way = f" through the proxy {place}" if proxy else ""
        raise BadInputError(f"arms.{name}.upstream: {arm.upstream} is unreachable{way} ({cause}).") from None
    writer.close()
