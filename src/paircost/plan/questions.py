"""The common questions, each as arms that differ in one thing."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from paircost.errors import BadInputError
from paircost.plan.design import Stopping

USUAL_MODELS = {"claude-code": "claude-opus-5-5", "codex": "gpt-5.5", "gemini": "gemini-3.8-flash"}


@dataclass(frozen=True)
class Question:
    """The name, question and arms of a plan that `init` writes."""

    name: str
    text: str
    arms: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # the baseline first

    @property
    def treatments(self) -> int:
        return max(len(self.arms) - 1, 1)

    @property
    def stopping(self) -> Stopping:
        return "fixed" if self.name == "noise" else "race" if self.treatments > 1 else "sequential"


PLACEHOLDER = Question("first-try", "Is the small model cheaper, without failing more?")


@dataclass(frozen=True)
class Setup:
    """What the arms of a question have in common."""

    folder: Path  # the plan's
    agent: str = "claude-code"
    model: str | None = None
    provider: str | None = None
    region: str | None = None
    mcp_secrets: Sequence[str] = ()

    def from_plan(self, path: str) -> str:
        return os.path.relpath(Path(path).expanduser().resolve(), self.folder.resolve())


def question_about(kind: str, value: str, setup: Setup) -> Question:
    """Return the question for an option of `init` and its value."""
    model = setup.model or USUAL_MODELS.get(setup.agent)
    if model is None:
        raise BadInputError(f"--model: say which model {setup.agent} is to use.")
    direct = {"agent": setup.agent, "model": model}
    plain = direct | {key: own for key in ("provider", "region") if (own := getattr(setup, key))}
    match kind:
        case "against":
            return _models(plain, _listed(kind, value))
        case "efforts":
            return _efforts(plain, _listed(kind, value))
        case "noise":
            return Question("noise", "How much does cost vary when nothing changes?", {"first": plain, "second": plain})
        case "provider":
            text = f"Is {model} cheaper on {value} than from its maker, without failing more?"
            return Question(kind, text, {"direct": direct | {"model": _makers_name(model)}, value: plain})
    subject, change = _treatment(kind, value, setup)
    text = f"Does {subject} make {model} cheaper, without making it fail more?"
    return Question(kind, text, {"plain": plain, kind: plain | change})


def _treatment(kind: str, value: str, setup: Setup) -> tuple[str, dict[str, Any]]:
    """Return a treatment's name in a sentence, and the keys that give it to an arm."""
    match kind:
        case "plugin":
            return "the plugin", {"plugins": [setup.from_plan(value)]}
        case "instructions":
            return "the instruction file", {"instructions": [setup.from_plan(value)]}
        case "overlay":
            return "the change to the project's files", {"overlay": setup.from_plan(value)}
        case "settings":
            return "the settings file", {"settings": setup.from_plan(value)}
        case "gateway":
            return "the gateway", {"upstream": value, "key_env": "GATEWAY_KEY"}
        case "proxy" if "PAIRCOST_PROXY_PORT" not in value:
            raise BadInputError("--proxy: the command must listen on $PAIRCOST_PROXY_PORT. Put it in single quotes.")
        case "proxy":
            moved = (setup.from_plan(word) if _is_local_file(word) else word for word in re.split(r"(\s+)", value))
            return "the proxy", {"proxy": {"command": "".join(moved)}}
    return "the MCP server", {"mcp_servers": {"server": _mcp_server(value, setup)}}


def _mcp_server(value: str, setup: Setup) -> dict[str, Any]:
    secrets = {name: variable or name for name, _, variable in (each.partition("=") for each in setup.mcp_secrets)}
    if value.startswith(("http://", "https://")):
        return {"url": value} | ({"headers_env": secrets} if secrets else {})
    command, *args = (setup.from_plan(word) if _is_local_file(word) else word for word in _words(value))
    local = _is_local_file(_words(value)[0]) and "/" not in command
    return {"command": f"./{command}" if local else command, "args": args} | ({"env_from": secrets} if secrets else {})


def _makers_name(model: str) -> str:
    """Return a cloud's name for a model without its area, maker and revision."""
    return re.sub(r"^(?:[a-z-]+\.)?(?:anthropic|openai)\.|-v\d+(?::\d+)?$", "", model).replace("@", "-")


def _models(plain: dict[str, str], others: list[str]) -> Question:
    model = plain["model"]
    if model in others:
        raise BadInputError(f"Both arms would use {model}. Name the baseline's with --model, or use --noise.")
    if len(others) == 1:
        text, names = f"Is {others[0]} cheaper than {model}, without failing more?", ["candidate"]
    else:
        text = f"Which is the cheapest model that fails no more than {model}?"
        names = [re.sub(r"[^\w.+@-]+", "-", other).strip("-.+@")[:90] for other in others]
    if len({"", "current", *names}) < len(names) + 2:  # such as names that differ only in their punctuation
        names = [f"model-{number}" for number in range(1, len(others) + 1)]
    arms = {name: plain | {"model": other} for name, other in zip(names, others, strict=True)}
    return Question("models", text, {"current": plain, **arms})


def _efforts(plain: dict[str, str], efforts: list[str]) -> Question:
    if len(efforts) < 2:
        raise BadInputError("--efforts takes two or more, the present one first, as in high,medium,low.")
    text = f"Which is the cheapest effort at which {plain['model']} fails no more than at {efforts[0]}?"
    return Question("efforts", text, {effort: plain | {"effort": effort} for effort in efforts})


def _listed(option: str, value: str) -> list[str]:
    if not (names := list(dict.fromkeys(filter(None, map(str.strip, value.split(",")))))):
        raise BadInputError(f"--{option} is empty.")
    return names


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command) or [""]
    except ValueError as error:
        raise BadInputError(f"--mcp: {error}.") from None


def _is_local_file(word: str) -> bool:
    return not word.startswith("/") and os.path.isfile(word)
