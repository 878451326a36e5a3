"""`paircost meter`."""

import json
import sys
from decimal import Decimal
from pathlib import Path
from typing import Annotated

import typer

from paircost.cli.outputs import CALLS, check_destinations, write_beside_users
from paircost.errors import BadInputError, StoppedEarlyError
from paircost.util import own_files


def meter(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="The command to run.")],
    cap: Annotated[float | None, typer.Option(metavar="USD", help="Refuse any call that could pass this sum.")] = None,
    upstream: Annotated[
        str | None, typer.Option(metavar="URL", help="Where calls go. Default: where they would without the meter.")
    ] = None,
    key_env: Annotated[str | None, typer.Option(metavar="NAME", help="The variable that holds the real key.")] = None,
    provider: Annotated[
        str | None,
        typer.Option(metavar="CLOUD", help="bedrock, mantle, vertex, foundry or azure. Default: the client's."),
    ] = None,
    region: Annotated[str | None, typer.Option(metavar="NAME", help="The cloud's region.")] = None,
    prices: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A TOML file whose [prices.MODEL] tables override list prices.")
    ] = None,
    json_file: Annotated[
        Path | None, typer.Option("--json", metavar="FILE", dir_okay=False, help="Also write the calls as JSON.")
    ] = None,
) -> None:
    """Like `time`, for dollars: run a command behind the meter."""
    from rich.console import Console

    from paircost.plan.fields import upstream_url
    from paircost.report.documents.calls import call_blocks, calls_as_json
    from paircost.report.render.terminal import print_blocks
    from paircost.runner.cloud_modes import Destination
    from paircost.runner.metered_command import run_metered
    from paircost.sources.price_file import read_price_file
    from paircost.util import clock

    if cap is not None and not cap > 0:
        raise BadInputError("--cap must be more than 0.")
    if key_env and not (upstream or provider):
        raise BadInputError("--key-env needs --upstream, so that the key goes to one place only.")
    try:
        upstream = upstream and upstream_url(upstream)
    except ValueError as error:
        raise BadInputError(f"--upstream {error}.") from None
    cards = read_price_file(prices).cards if prices else {}
    if json_file and not own_files.is_stream(json_file):
        json_file.open("a").close()  # so that a bad path is found before anything is spent
    check_destinations({"--json": (json_file, CALLS)}, [prices])
    destination = Destination(provider, region, upstream, key_env)
    status, session = clock.run(run_metered(command, None if cap is None else Decimal(str(cap)), destination, cards))
    subscription = session.routes["anthropic"].subscription
    print_blocks(call_blocks(session.calls, subscription), Console(stderr=True))
    if json_file:
        write_beside_users(json_file, json.dumps(calls_as_json(session.calls, subscription), indent=2) + "\n", CALLS)
    if session.stop:
        raise (StoppedEarlyError if session.stop.reason == "cap" else BadInputError)(session.stop.message)
    sys.exit(status)
