"""Reading a TOML file into a model, with errors that name the key; and writing a value."""

import json
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from paircost.errors import BadInputError
from paircost.util.wording import suggest

LARGEST_FILE_BYTES = 5_000_000
_MOST_FAULTS_SHOWN = 12

M = TypeVar("M", bound=BaseModel)


def read_toml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise BadInputError(f"{path} is a folder, not a TOML file." if path.is_dir() else f"There is no file {path}.")
    if path.stat().st_size > LARGEST_FILE_BYTES:
        raise BadInputError(f"{path} is over {LARGEST_FILE_BYTES // 1_000_000} MB. Put many tasks in a `tasks` table.")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise BadInputError(f"{path} is not UTF-8, as TOML must be. Save it as UTF-8.") from None
    except RecursionError:
        raise BadInputError(f"{path} nests its values too deeply.") from None
    except ValueError as error:
        raise BadInputError(f"{path} is not valid TOML: {error}") from None


def toml_value(value: object) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{toml_key(key)} = {toml_value(inner)}' for key, inner in value.items())} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml_value, value))}]"
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
    return f"{value:.0f}" if whole else json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def toml_key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else toml_value(key)


def validated(model: type[M], data: object, path: Path) -> M:
    """Return the data as a model, or raise an error that names each bad key."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        # No value is ever quoted: it might be a key in the wrong place.
        faults = sorted(error.errors(include_input=False), key=lambda fault: fault["type"] != "extra_forbidden")
        lines = [_describe(model, fault) for fault in faults[:_MOST_FAULTS_SHOWN]]
        raise BadInputError("\n  ".join([f"{path} is not valid:", *lines])) from None


def _describe(model: type[BaseModel], fault: ErrorDetails) -> str:
    location = [part for part in fault["loc"] if part != "[key]"]
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")
    match fault["type"]:
        case "extra_forbidden":
            message = f"unknown key. {suggest(str(location[-1]), _keys_at(model, location[:-1]))}"
        case "missing":
            message = "is required"
        case "model_type" | "dict_type":
            message = "must be a table"
        case "too_short":
            message = f"needs at least {fault['ctx']['min_length']}"
        case "decimal_parsing" | "decimal_type":
            message = "must be a number"
        case _:
            message = fault["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return f"{key}: {message}" if key else message


def _keys_at(annotation: Any, location: Sequence[int | str]) -> list[str]:
    for part in location:
        if get_origin(annotation) in (dict, list):
            annotation = get_args(annotation)[-1]
        else:
            annotation = annotation.model_fields[part].annotation
        if type(None) in get_args(annotation):
            annotation = get_args(annotation)[0]
    return list(annotation.model_fields)
