"""The experiment that measures one of `paircost spend`'s levers, as the files of a folder."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from paircost.plan.questions import Question
from paircost.plan.starter import above_workloads
from paircost.pricing.card import PriceCard
from paircost.util.toml_file import toml_value

_CAP_USD = 100
_DESIGN = 'stopping = "race"  # end as soon as the answer is clear\n'
_WORKLOADS = """\
# Built-in tasks, so that the plan runs as it is. They are shorter than most real sessions, and a change may not act on
# them as it does on yours: `paircost tasks` makes a pool from your own repository's history.
[workloads.edit]
builtin = "edit"
variants = 40

[workloads.log]
builtin = "log"
variants = 40
"""
_CHARS_PER_TOKEN = 3
_PAUSE_S = 330
_SERVER = """\
# An MCP server that offers the tools in tools.json, as the logs recorded them, and does nothing.
import json, pathlib, sys

tools = json.loads(pathlib.Path(__file__).with_name("tools.json").read_text())
for line in sys.stdin:
    asked = json.loads(line)
    if "id" in asked:
        result = {
            "initialize": {
                "protocolVersion": asked.get("params", {}).get("protocolVersion"),
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "stand-in", "version": "1"},
            },
            "tools/list": {"tools": tools},
            "tools/call": {"content": [{"type": "text", "text": "This tool is not available."}], "isError": True},
        }.get(asked.get("method"), {})
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
"""


@dataclass(frozen=True)
class Change:
    """What sets two arms apart, with the files that they name and a note for the plan's reader."""

    subject: str  # completes "Does … make it cheaper"
    before: dict[str, Any] = field(default_factory=dict)
    after: dict[str, Any] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    note: str = ""


def plan_files(name: str, client: str, model: str, change: Change, cards: Mapping[str, PriceCard]) -> dict[str, str]:
    """Return each file's text, by its path in the plan's folder. `cards` are the prices that the user stated."""
    plain = {"agent": client, "model": model}
    text = f"Does {change.subject} make {client} cheaper, without making it fail more?"
    question = Question(_as_name(name), text, {"current": plain | change.before, "changed": plain | change.after})
    note = "".join(f"# {line}\n" for line in change.note.splitlines())
    prices = "".join(
        f"{toml_value(name)} = {toml_value(card.model_dump(mode='json', exclude_defaults=True))}\n"
        for name, card in cards.items()
    )
    plan = f"{above_workloads(question, _CAP_USD, _DESIGN)}{note}\n{_WORKLOADS}"
    return {"plan.toml": f"{plan}\n[prices]\n{prices}" if prices else plan, **change.files}


def smaller_model(model: str) -> Change:
    return Change(model, after={"model": model})


def cache_lifetime(lifetime: str, calls_per_pause: int | None) -> Change:
    change = Change(
        f"a cache of {lifetime}", {"cache_ttl": "5m" if lifetime == "1h" else "1h"}, {"cache_ttl": lifetime}
    )
    if calls_per_pause is None:
        return change
    pause = f"[ $(($(od -An -N3 -tu4 /dev/urandom) % {calls_per_pause})) != 0 ] || sleep {_PAUSE_S}; echo {{}}"
    hook = {"type": "command", "command": pause, "timeout": 2 * _PAUSE_S}
    both = {"settings": "pauses.json"}
    return replace(
        change,
        before=change.before | both,
        after=change.after | both,
        files={"pauses.json": _json({"hooks": {"PostToolUse": [{"hooks": [hook]}]}})},
        note=f"A lifetime matters only across a pause. The logs had one in {calls_per_pause} calls, so in both arms a\n"
        f"hook pauses as often, at random, for {_PAUSE_S} s. Tasks with less context than your sessions favour 5m.",
    )


def without_server(server: str, definitions: Iterable[bytes]) -> Change:
    tools = [
        {
            "name": str(tool["name"]).split("__", 2)[-1],
            "description": tool.get("description", ""),
            "inputSchema": tool.get("input_schema", {"type": "object"}),
        }
        for tool in map(json.loads, definitions)
    ]
    # The logs show the definitions in the prompt, so tool search was off.
    env = {"env": {"ENABLE_TOOL_SEARCH": "false"}}
    stand_in = {_as_name(server): {"command": "python3", "args": ["server/server.py"]}}
    return Change(
        f"removing the MCP server {server}",
        env | {"mcp_servers": stand_in, "expose": ["server"]},
        env,
        {"server/server.py": _SERVER, "server/tools.json": _json(tools)},
        "The server was never called, so a stand-in with the same definitions takes its place, and needs no key.",
    )


def trimmed_results(results: str, tokens: int) -> Change:
    change = Change(f"cutting long results at {tokens:,} tokens")
    match results:
        case "tools":
            return replace(change, after={"args": ["-c", f"tool_output_token_limit={tokens}"]})
        case "bash":
            settings = _json({"bashOutputMaxChars": tokens * _CHARS_PER_TOKEN})
            return replace(change, after={"settings": "settings.json"}, files={"settings.json": settings})
        case "read":
            return replace(change, after={"env": {"CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS": str(tokens)}})
    note = "Add your servers to both arms as `mcp_servers`, and tasks that need them. Until then the arms act alike."
    return replace(change, after={"env": {"MAX_MCP_OUTPUT_TOKENS": str(tokens)}}, note=note)


def _as_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", text)[:40].strip("-") or "server"


def _json(value: object) -> str:
    return json.dumps(value, indent=2) + "\n"
