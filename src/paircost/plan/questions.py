"""The common questions, each as two arms that differ in one thing."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from paircost.errors import BadInputError

USUAL_MODELS = {"claude-code": "claude-opus-5-5", "codex": "gpt-5.5", "gemini": "gemini-3.8-flash"}


@dataclass(frozen=True)
class Question:
    """The name, question and arms of a plan that `init` writes."""

    name: str
    text: str
    arms: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # the baseline first


PLACEHOLDER = Question("first-try", "Is the small model cheaper, without failing more?")


def question_about(kind: str, value: str, agent: str, model: str | None, folder: Path) -> Question:
    """Return the question for an option of `init` and its value. `folder` is the plan's."""
    model = model or USUAL_MODELS.get(agent)
    if model is None:
        raise BadInputError(f"--model: say which model {agent} is to use.")
    plain = {"agent": agent, "model": model}

    def from_plan(path: str) -> str:
        return os.path.relpath(Path(path).expanduser().resolve(), folder.resolve())

    def treated(subject: str, **change: Any) -> Question:
        text = f"Does {subject} make {model} cheaper, without making it fail more?"
        return Question(kind, text, {"plain": plain, kind: plain | change})

    match kind:
        case "against" if value == model:
            raise BadInputError(f"Both arms would use {model}. Name the baseline's with --model, or use --noise.")
        case "against":
            text = f"Is {value} cheaper than {model}, without failing more?"
            return Question("models", text, {"current": plain, "candidate": plain | {"model": value}})
        case "plugin":
            return treated("the plugin", plugins=[from_plan(value)])
        case "instructions":
            return treated("the instruction file", instructions=[from_plan(value)])
        case "gateway":
            return treated("the gateway", upstream=value, key_env="GATEWAY_KEY")
        case "mcp":
            command, *args = (from_plan(word) if _is_local_file(word) else word for word in _words(value))
            local = _is_local_file(_words(value)[0]) and "/" not in command
            server = {"command": f"./{command}" if local else command, "args": args}
            return treated("the MCP server", mcp_servers={"server": server})
    return Question("noise", "How much does cost vary when nothing changes?", {"first": plain, "second": plain})


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command) or [""]
    except ValueError as error:
        raise BadInputError(f"--mcp: {error}.") from None


def _is_local_file(word: str) -> bool:
    return not word.startswith("/") and os.path.isfile(word)
