"""`paircost init`."""

import math
import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from paircost.errors import BadInputError

if TYPE_CHECKING:
    from paircost.plan.starter import Question

_USUAL_MODELS = {"claude-code": "claude-opus-5-5", "codex": "gpt-5.5", "gemini": "gemini-2.5-pro"}
_ASKED = {
    "against": "The other model",
    "plugin": "The plugin's folder",
    "mcp": "The command that starts the server",
    "instructions": "The instruction file",
    "gateway": "The gateway's address",
}


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", file_okay=False, help="Default: here.")] = Path(),
    against: Annotated[str | None, typer.Option(metavar="MODEL", help="Compare --model with this one.")] = None,
    plugin: Annotated[str | None, typer.Option(metavar="DIR", help="Compare with and without this plugin.")] = None,
    mcp: Annotated[str | None, typer.Option(metavar="COMMAND", help="With and without this MCP server.")] = None,
    instructions: Annotated[str | None, typer.Option(metavar="FILE", help="With and without this file.")] = None,
    gateway: Annotated[str | None, typer.Option(metavar="URL", help="Through this gateway, and direct.")] = None,
    noise: Annotated[bool, typer.Option("--noise", help="Compare an arm with itself, to measure noise.")] = False,
    agent: Annotated[
        Literal["claude-code", "codex", "gemini", "opencode", "shell"] | None,
        typer.Option(help="The client of both arms. Default: claude-code."),
    ] = None,
    model: Annotated[str | None, typer.Option("--model", metavar="MODEL", help="The baseline's model.")] = None,
    workload: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A built-in workload. Repeatable. Default: edit and log.")
    ] = None,
    cap: Annotated[float, typer.Option(metavar="USD", help="The most that the experiment may spend.")] = 30,
) -> None:
    """Write DIR/plan.toml for a common question.

    With no options it asks or, with no terminal, writes a plan that rehearses with no client or key.
    """
    from paircost.cli.schema import schema_text
    from paircost.plan.starter import PLACEHOLDER, SCHEMA_FILE, plan_text

    path = folder / "plan.toml"
    if os.path.lexists(path):
        raise BadInputError(f"{path} already exists. Name another folder.")
    given = {"against": against, "plugin": plugin, "mcp": mcp, "instructions": instructions, "gateway": gateway}
    if empty := [kind for kind, value in given.items() if value is not None and not value.strip()]:
        raise BadInputError(f"--{empty[0]} is empty.")
    if not 0 < cap < math.inf:
        raise BadInputError("--cap is a number of dollars above 0.")
    changes = {kind: value for kind, value in given.items() if value} | ({"noise": ""} if noise else {})
    if not (changes or agent or model) and sys.stdin.isatty() and sys.stdout.isatty():
        changes, model = _ask()
    if len(changes) > 1 or (not changes and (agent or model)):
        raise BadInputError(f"Name one change to measure: {', '.join(f'--{kind}' for kind in _ASKED)} or --noise.")
    question = PLACEHOLDER
    for kind, value in changes.items():
        question = _question(kind, value, agent or "claude-code", model, folder)
    _write_if_valid(path, plan_text(question, list(dict.fromkeys(workload or ("edit", "log"))), cap))
    (folder / SCHEMA_FILE).write_text(schema_text(), encoding="utf-8")
    plan = shlex.quote(str(path))
    print(f"Wrote {path}. Next, both free of charge:\n  paircost check {plan}\n  paircost run {plan} --rehearse")


def _ask() -> tuple[dict[str, str], str | None]:
    menu = {
        "against": "This model against that",
        "plugin": "With and without a plugin",
        "mcp": "With and without an MCP server",
        "instructions": "With and without an instruction file",
        "gateway": "Through a gateway, and direct",
        "noise": "An arm against itself, to measure noise",
        "": "Nothing yet: a plan to rehearse, with no client or key",
    }
    choices = {str(number): kind for number, kind in enumerate(menu, 1)}
    print(*(f"{number}. {menu[kind]}" for number, kind in choices.items()), sep="\n")
    while (answer := typer.prompt("What do you want to compare?", default=str(len(menu))).strip()) not in choices:
        print(f"Give a number from 1 to {len(menu)}.")
    if not (kind := choices[answer]):
        return {}, None
    model = typer.prompt("Claude Code's model", default=_USUAL_MODELS["claude-code"])
    return {kind: typer.prompt(_ASKED[kind]) if kind in _ASKED else ""}, model


def _question(kind: str, value: str, agent: str, model: str | None, folder: Path) -> "Question":
    from paircost.plan.starter import Question

    model = model or _USUAL_MODELS.get(agent)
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
            return treated(
                "the MCP server",
                mcp_servers={"server": {"command": f"./{command}" if local else command, "args": args}},
            )
    return Question("noise", "How much does cost vary when nothing changes?", {"first": plain, "second": plain})


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command) or [""]
    except ValueError as error:
        raise BadInputError(f"--mcp: {error}.") from None


def _is_local_file(word: str) -> bool:
    return not word.startswith("/") and os.path.isfile(word)


def _write_if_valid(path: Path, text: str) -> None:
    from paircost.plan.lock import make_lock
    from paircost.plan.study import load_study
    from paircost.runner.clients import check_arms

    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    try:
        study = load_study(path)
        check_arms(study)
        make_lock(study, {})
    except BadInputError:
        path.unlink()
        raise
