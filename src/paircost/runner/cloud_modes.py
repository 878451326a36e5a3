"""For `paircost meter`: finding the clouds that a command is set to use, and keeping each of them on the meter."""

import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from paircost.agents.claude_project import SETTINGS_FILES
from paircost.agents.claude_variables import managed_variables, variables_in
from paircost.agents.codex import model_provider
from paircost.agents.reserved import is_on, modes_in
from paircost.errors import BadInputError
from paircost.meter.clouds import CLOUDS
from paircost.meter.clouds.base import Cloud
from paircost.meter.routes import Route, check_cloud, cloud_route
from paircost.plan.client_settings import SETTINGS_FLAG
from paircost.util.json_values import Json, as_dict, as_str, parse_json
from paircost.util.toml_file import toml_value

_CLIENTS = {"claude": "claude-code", "codex": "codex"}
_CODEX_PROVIDERS = {"amazon-bedrock": "mantle", "amazon-bedrock-runtime": "bedrock"}


@dataclass(frozen=True)
class Destination:
    """The options of `paircost meter` that say where calls go."""

    provider: str | None
    region: str | None
    upstream: str | None
    key_env: str | None


def cloud_routes(command: Sequence[str], choice: Destination) -> dict[str, Route]:
    """Return a route for each cloud that is chosen or that the client is set to, by the start of its paths."""
    client, environment = _client_of(command), dict(os.environ)
    if choice.provider and choice.provider not in CLOUDS:
        raise BadInputError(f"--provider must be one of {', '.join(CLOUDS)}.")
    if client == "claude-code":
        environment |= _claude_code_variables(command, choice.provider)
    routes = list(_codex_routes(command, choice) if client == "codex" else _routes(environment, client, choice))
    if choice.region and not routes:
        raise BadInputError("--region needs --provider.")
    for route in routes:
        if choice.key_env and not route.key:
            raise BadInputError("--key-env: that variable is not set.")
        check_cloud(route)
    return {f"/{route.cloud.name}": route for route in routes if route.cloud}


def with_clouds(
    command: Sequence[str], env: Mapping[str, str], routes: Mapping[str, Route], meter_url: str, key: str
) -> tuple[list[str], dict[str, str]]:
    """Return the command and its environment, with the meter's address and key in place of each cloud's."""
    argv, env = list(command), dict(env)
    for kind in CLOUDS.values():  # a client that is put in a cloud's mode some other way is then refused
        addresses = [*kind.address_variables(), *filter(env.get, kind.endpoint_variables)]
        env |= dict.fromkeys(addresses, f"{meter_url}/{kind.name}")
        if kind.mode_variables:
            env.pop(kind.mode_variables[0], None)
    env.pop("ANTHROPIC_FOUNDRY_RESOURCE", None)  # clients refuse it beside an address
    clouds = [(route.cloud, meter_url + prefix) for prefix, route in routes.items() if route.cloud]
    for cloud, _url in clouds:
        for name in (*cloud.key_variables, *cloud.secret_variables, *cloud.file_variables):
            env.pop(name, None)
    for cloud, url in clouds:
        env |= cloud.client_variables(url, key)
    if _client_of(command) == "codex":  # which takes no address from a variable
        codex_cloud, url = clouds[0] if clouds else (None, env["OPENAI_BASE_URL"])
        name, table = model_provider(url, codex_cloud)
        settings = {"model_provider": name} | {f"model_providers.{name}.{k}": v for k, v in table.items()}
        at = argv.index("--") if "--" in argv else len(argv)  # last, so that they outrank the user's
        argv[at:at] = [f"--config={setting}={toml_value(value)}" for setting, value in settings.items()]
    return argv, env


def _client_of(command: Sequence[str]) -> str:
    return _CLIENTS.get(Path(command[0]).name, "command")


def _routes(environment: Mapping[str, str], client: str, choice: Destination) -> Iterator[Route]:
    switched_on = {name for name, value in environment.items() if is_on(value)}
    known = {name for kind in CLOUDS.values() for name in kind.mode_variables}
    if mode := next((name for name in modes_in(environment) if name not in known), None):
        raise BadInputError(f"{mode} is set, and calls in that mode would pass the meter by. Unset it.")
    for kind in CLOUDS.values():
        use, address, skip_sign_in = kind.mode_variables or ("", "", "")
        if kind.name == choice.provider or (use in switched_on and not choice.provider):
            cloud = _cloud(kind, environment, client, None, choice)
            key_env = "ANTHROPIC_AUTH_TOKEN" if skip_sign_in in switched_on else None
            yield _route(cloud, choice, environment.get(address), key_env)


def _codex_routes(command: Sequence[str], choice: Destination) -> Iterator[Route]:
    settings = _codex_settings(command)
    configured = as_str(settings.get("model_provider")) or "openai"
    table = as_dict(as_dict(settings.get("model_providers")).get(configured))
    address, aws = as_str(table.get("base_url")), as_dict(table.get("aws"))
    on_azure = "azure" in (configured.lower(), str(table.get("name")).lower()) or ".azure." in (address or "")
    found = _CODEX_PROVIDERS.get(configured, "azure" if on_azure else None)
    if (name := choice.provider or found) is None:
        if (configured != "openai" or "openai_base_url" in settings) and not choice.upstream:
            raise BadInputError("Codex is set to a provider of your own. Give its address with --upstream.")
        return
    environment = dict(os.environ) | {
        f"AWS_{key.upper()}": str(aws[key]) for key in ("region", "profile") if key in aws
    }
    model = as_str(settings.get("model")) if choice.provider else None
    cloud = _cloud(CLOUDS[name], environment, "codex", model, choice)
    key_env = as_str(table.get("env_key"))
    yield _route(cloud, choice, address, key_env) if name == found else _route(cloud, choice, None, None)


def _cloud(
    kind: type[Cloud], environment: Mapping[str, str], client: str, model: str | None, choice: Destination
) -> Cloud:
    if client not in (*kind.clients, "command"):
        raise BadInputError(f"{client} has no mode for {kind.name}.")
    return kind(environment, client, model, choice.region)


def _route(cloud: Cloud, choice: Destination, own_address: str | None, own_key_env: str | None) -> Route:
    """Return the route that the options give, or else the one that the client would have used."""
    if choice.upstream:
        return cloud_route(cloud, choice.upstream, choice.key_env)
    return cloud_route(cloud, own_address or None, choice.key_env or own_key_env, trusted=bool(own_address))


def _claude_code_variables(command: Sequence[str], provider: str | None) -> dict[str, str]:
    """Return the variables in all of Claude Code's settings, the weakest first."""
    own_folder = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    variables: dict[str, str] = {}
    for path in (own_folder / "settings.json", *map(Path, SETTINGS_FILES)):
        variables |= variables_in(path)
    for option, value in _options(command):
        if option == SETTINGS_FLAG:
            is_table = value.lstrip().startswith("{")
            variables |= variables_in(as_dict(parse_json(os.fsencode(value))) if is_table else Path(value))
    kinds = [CLOUDS[provider]] if provider else CLOUDS.values()
    return variables | managed_variables([name for kind in kinds for name in kind.mode_variables[:1]])


def _options(command: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield each word of a command with the next, taking `--option=value` as two."""
    return pairwise(part for word in command for part in (word.split("=", 1) if word.startswith("--") else [word]))


def _codex_settings(command: Sequence[str]) -> Json:
    """Return Codex's configuration, with the profile, model and provider that its arguments choose."""
    folder = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
    settings = _toml_in(folder / "config.toml")
    for option, value in _options(command):
        if option in ("-p", "--profile"):
            settings |= as_dict(as_dict(settings.get("profiles")).get(value)) | _toml_in(
                folder / f"{value}.config.toml"
            )
    for option, value in _options(command):
        key, _, setting = value.partition("=")
        if option in ("-c", "--config") and key.strip() in ("model", "model_provider"):
            settings[key.strip()] = setting.strip(" \"'")
        elif option in ("-m", "--model"):
            settings["model"] = value
    return settings


def _toml_in(path: Path) -> Json:
    with suppress(OSError, ValueError):  # Codex says what is wrong with its own file
        return tomllib.loads(path.read_text(encoding="utf-8"))
    return {}
