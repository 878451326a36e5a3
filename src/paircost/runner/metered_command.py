"""Any command behind the meter, in the user's own folder and environment."""

import asyncio
import logging
import os
import secrets
import signal
from collections.abc import Mapping, Sequence
from datetime import date
from decimal import Decimal

from paircost.agents.environment import meter_variables
from paircost.errors import BadInputError
from paircost.meter.budget import Budget
from paircost.meter.call_log import LocalCallLog
from paircost.meter.pricer import CallPricer
from paircost.meter.routes import DEFAULT_KEY_VARIABLES, Route, find_routes
from paircost.meter.server import running_meter
from paircost.meter.session import CallRules, TrialSession
from paircost.plan.fields import upstream_url
from paircost.pricing.book import PriceBook
from paircost.pricing.card import PriceCard
from paircost.pricing.library import first_list_price
from paircost.runner.cloud_modes import Destination, cloud_routes, with_clouds
from paircost.trial.process.tree import kill_tree
from paircost.usage.base import DEFAULT_UPSTREAMS, Vendor

_ADDRESS_VARIABLES = {
    "anthropic": ("ANTHROPIC_BASE_URL",),
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "gemini": ("GOOGLE_GEMINI_BASE_URL",),
}
_log = logging.getLogger(__name__)
_GRACE_S = 3
_WAIT_FOR_CALLS_S = 120


async def run_metered(
    command: Sequence[str], cap: Decimal | None, choice: Destination, cards: Mapping[str, PriceCard]
) -> tuple[int, TrialSession]:
    """Run the command behind the meter. Return its exit status, and the session that holds its calls."""
    clouds = cloud_routes(command, choice)
    upstream, key_env = (None, None) if choice.provider else (choice.upstream, choice.key_env)
    routes: dict[str, Route] = {api: _route(api, upstream, key_env) for api in DEFAULT_KEY_VARIABLES}
    if key_env and not routes["anthropic"].key:
        raise BadInputError("--key-env: that variable is not set.")
    session = TrialSession(secrets.token_hex(8), routes | clouds, CallRules(on_errors="ignore"))
    # A provider that the user chose sells a model before its maker does.
    upstreams = sorted((route.upstream for route in routes.values()), key=lambda url: url in DEFAULT_UPSTREAMS.values())
    prices = PriceBook(cards, lambda model: first_list_price(model, date.today(), upstreams))
    async with running_meter(CallPricer(prices, LocalCallLog(Budget(cap), lambda _call: None))) as meter:
        meter.connect(session)
        argv, env = with_clouds(command, _environment(meter.url, session, upstream), clouds, meter.url, session.key)
        try:
            process = await asyncio.create_subprocess_exec(*argv, env=env)
        except OSError as error:
            raise BadInputError(f"Cannot run {command[0]}: {error.strerror}.") from None
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGINT, lambda: None)  # the terminal has sent it to the command as well
        loop.add_signal_handler(signal.SIGTERM, kill_tree, process.pid)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # so that a closed terminal loses no call's figures
            loop.add_signal_handler(signal.SIGHUP, kill_tree, process.pid)
        ending = asyncio.create_task(_end_when_stopped(session, process.pid))
        status = await process.wait()
        _log.info("%s exited with %d", command[0], status)
        ending.cancel()
        for interrupt in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(interrupt, lambda: [call.cancel() for call in session.in_flight])
        await meter.disconnect(session, _WAIT_FOR_CALLS_S)
    return (128 - status if status < 0 else status), session


def _route(api: Vendor, upstream: str | None, key_env: str | None) -> Route:
    """Return an API's route. With no `upstream`, it has the address and key that the command would have used."""
    if upstream is None and (variable := _first_set(_ADDRESS_VARIABLES[api])):
        try:
            upstream, key_env = upstream_url(os.environ[variable]), _first_set(DEFAULT_KEY_VARIABLES[api])
        except ValueError as error:
            raise BadInputError(f"{variable} {error}.") from None
    return find_routes(os.environ, upstream, key_env, api)[api]


def _first_set(variables: Sequence[str]) -> str | None:
    return next((name for name in variables if os.environ.get(name)), None)


def _environment(meter_url: str, session: TrialSession, upstream: str | None) -> dict[str, str]:
    """Return the user's environment, with the meter's address and key in place of the real ones."""
    real_keys = {name for names in DEFAULT_KEY_VARIABLES.values() for name in names}
    real_keys.update(name for route in session.routes.values() for name in route.key_variables)
    env = {name: value for name, value in os.environ.items() if name not in real_keys}
    env |= meter_variables(meter_url, session)
    if upstream is None and _first_set(_ADDRESS_VARIABLES["openai"]):
        env |= dict.fromkeys(_ADDRESS_VARIABLES["openai"], meter_url)  # the user's address is whole: add no /v1
    direct = env.get("no_proxy") or env.get("NO_PROXY")
    if direct != "*":  # an HTTP proxy elsewhere cannot reach the meter
        env |= dict.fromkeys(("no_proxy", "NO_PROXY"), f"{direct},127.0.0.1" if direct else "127.0.0.1")
    return env


async def _end_when_stopped(session: TrialSession, pid: int) -> None:
    """Kill the command soon after the meter stops it, since some clients retry a refused call for minutes."""
    await session.stopped.wait()
    await asyncio.sleep(_GRACE_S)
    _log.info("Killing the command, since the meter has stopped its calls: %s", session.stop and session.stop.reason)
    kill_tree(pid)
