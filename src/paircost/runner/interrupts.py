"""Ending a run in good order on Ctrl-C, a signal or its deadline."""

import asyncio
import signal
from collections.abc import Coroutine
from typing import Any, TypeVar

from paircost.errors import StoppedEarlyError

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

T = TypeVar("T")


def run_until_interrupted(work: Coroutine[Any, Any, T], message: str) -> T:
    """A signal cancels the work once. Further ones are ignored, so that agents are ended and tenants torn down."""

    async def watched() -> T:
        loop, task = asyncio.get_running_loop(), asyncio.ensure_future(work)
        for number in _SIGNALS:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                loop.add_signal_handler(number, lambda: task.cancelling() or task.cancel())
        try:
            return await task
        except asyncio.CancelledError:
            raise StoppedEarlyError(message) from None

    return asyncio.run(watched())
