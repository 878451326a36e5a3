"""Any command behind the meter, in the user's own folder and environment."""

import asyncio
import os
import secrets
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal

import psutil

from paircost.agents.environment import meter_variables
from paircost.errors import BadInputError
from paircost.meter.accounts import Accounts
from paircost.meter.budget import Budget
from paircost.meter.line import Line
from paircost.meter.proxy import running_meter
from paircost.meter.routes import USUAL_KEYS, find_routes
from paircost.meter.wire.base import Vendor
from paircost.plan.fields import upstream_url
from paircost.pricing.book import PriceBook
from paircost.pricing.card import PriceCard
from paircost.pricing.library import first_list_price

_ADDRESS_VARIABLES = {
    "anthropic": "ANTHROPIC_BASE_URL",
    "openai": "OPENAI_BASE_URL",
    "gemini": "GOOGLE_GEMINI_BASE_URL",
}
_TO_STOP_BY_ITSELF_S = 3
_PATIENCE_S = 120


async def run_metered(
    command: Sequence[str],
    cap: Decimal | None,
    upstream: str | None,
    key_env: str | None,
    cards: Mapping[str, PriceCard],
) -> tuple[int, Line]:
    """The command's exit status, and its calls."""
    routes = {api: find_routes(os.environ, upstream or _usual_upstream(api), key_env, api)[api] for api in USUAL_KEYS}
    if key_env and not routes["anthropic"].key:
        raise BadInputError("--key-env: that variable is not set.")
    line = Line(secrets.token_hex(8), routes, stop_on_errors=False)
    upstreams = [upstream or _usual_upstream(api) for api in USUAL_KEYS]
    prices = PriceBook(cards, lambda model: first_list_price(model, date.today(), upstreams))
    real_keys = {name for names in USUAL_KEYS.values() for name in names} | {key_env}
    async with running_meter(Accounts(prices, Budget(cap), lambda _call: None)) as meter:
        meter.connect(line)
        env = {name: value for name, value in os.environ.items() if name not in real_keys}
        try:
            process = await asyncio.create_subprocess_exec(*command, env=env | meter_variables(meter.url, line))
        except OSError as error:
            raise BadInputError(f"Cannot run {command[0]}: {error.strerror}.") from None
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGINT, lambda: None)  # the terminal has sent it to the command as well
        loop.add_signal_handler(signal.SIGTERM, _end_tree, process.pid)
        ending = asyncio.create_task(_end_when_stopped(line, process.pid))
        status = await process.wait()
        ending.cancel()
        await meter.disconnect(line, _PATIENCE_S)
    return (128 - status if status < 0 else status), line


def _usual_upstream(api: Vendor) -> str | None:
    """Where the command would have called without the meter. Its key is meant for there and nowhere else."""
    variable = _ADDRESS_VARIABLES[api]
    try:
        return upstream_url(os.environ[variable]) if os.environ.get(variable) else None
    except ValueError as error:
        raise BadInputError(f"{variable} {error}.") from None


async def _end_when_stopped(line: Line, pid: int) -> None:
    """Some clients retry a refused call for minutes."""
    await line.stopped.wait()
    await asyncio.sleep(_TO_STOP_BY_ITSELF_S)
    _end_tree(pid)


def _end_tree(pid: int) -> None:
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in (*root.children(recursive=True), root):
            with suppress(psutil.Error):
                process.kill()
