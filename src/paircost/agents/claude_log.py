"""Reading Claude Code's stream-json output."""

import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from json import loads
from math import isfinite
from pathlib import Path

from paircost.agents.base import ClientLog, Lingering, json_lines
from paircost.agents.hooks import HookProof
from paircost.usage.base import positive
from paircost.util.json_values import Json, as_dict, as_dicts, as_str
from paircost.util.wording import cause_in


def read_log(outputs: Sequence[Path], hooks: HookProof | None = None, home: Path | None = None) -> ClientLog:
    """Read a trial's output. The client's `home` holds its logs of MCP servers."""
    log, hooks, unconnected = ClientLog(), hooks or HookProof(), dict[str, str]()
    results = [_read_turn(output, log, hooks, unconnected) for output in outputs]
    log.load_faults += [*hooks.faults(log), *filter(None, (_server_fault(*each, home) for each in unconnected.items()))]
    log.answer = as_str(results[-1].get("result")) or log.answer
    log.cost_usd = _total(results)
    return log


def _read_turn(output: Path, log: ClientLog, hooks: HookProof, unconnected: dict[str, str]) -> Json:
    """Add one prompt's events to the log, and return its last result, which holds the total so far."""
    result: Json = {}
    owners: dict[str, str] = {}
    for event in json_lines(output):
        match event.get("type"), event.get("subtype"):
            case "system", "init":
                owners = _read_start(event, log, unconnected)
            case "system", "permission_denied":
                log.denied_tools.add(str(event.get("tool_name")))
            case "system", "hook_started":
                hooks.on_start(event)
            case "system", "hook_response":
                hooks.on_response(event, log)
            case "assistant", _:
                hooks.on_message(_read_message(event, owners, log))
            case "result", _:
                result = event
    for denial in as_dicts(result.get("permission_denials")):
        log.denied_tools.add(tool := str(denial.get("tool_name")))
        log.denied_treatments.update(_treatments_behind(tool, as_dict(denial.get("tool_input")), owners))
    return result


def _read_start(event: Json, log: ClientLog, unconnected: dict[str, str]) -> dict[str, str]:
    """Note what the client loaded, and return the treatment that owns each prefix of a tool's name."""
    if (session_id := as_str(event.get("session_id"))) and session_id not in log.sessions:
        log.sessions.append(session_id)
    log.version = as_str(event.get("claude_code_version"))
    if model := as_str(event.get("model")):
        log.main_models.add(re.sub(r"\[\w+\]$", "", model))
    plugins = [str(plugin.get("name")) for plugin in as_dicts(event.get("plugins")) if plugin.get("path") != "builtin"]
    tools = [str(tool) for tool in event.get("tools") or ()]
    skills = event.get("skills") or () if "Skill" in tools or "tools" not in event else ()
    log.loaded = {f"plugin:{name}" for name in plugins} | {f"skill:{name}" for name in skills}
    log.loaded.update(f"subagent:{name}" for name in event.get("agents") or ())
    log.loaded.update(f"command:{name}" for name in event.get("slash_commands") or ())
    log.load_faults += [
        f"a plugin did not load: {fault.get('message')}" for fault in as_dicts(event.get("plugin_errors"))
    ]
    owners = {}
    for server in as_dicts(event.get("mcp_servers")):
        name = str(server.get("name"))
        owner = ":".join(name.split(":")[:2]) if name.startswith("plugin:") else f"mcp:{name}"
        prefix = f"mcp__{re.sub(r'[^A-Za-z0-9_-]', '_', name)}__"
        owners[prefix] = owner
        log.loaded.add(owner)
        if (status := server.get("status")) != "connected":
            unconnected[name] = str(status)
    return owners


def _server_fault(name: str, status: str, home: Path | None) -> str | None:
    """Return why a server was not connected at the start, or None if it was only late."""
    pattern = f"claude-cli-nodejs/*/mcp-logs-{re.sub(r'[^A-Za-z0-9]', '-', name)}/*.jsonl"
    files = [path for cache in (".cache", "Library/Caches") for path in (home / cache).glob(pattern)] if home else []
    # The agent can write there, so no link is followed out of its home.
    own = (path for path in sorted(files) if home and path.resolve().is_relative_to(home.resolve()) and path.is_file())
    entries = [entry for path in own for entry in json_lines(path)]
    if status == "pending" and any(str(entry.get("debug")).startswith("Successfully connected") for entry in entries):
        return None
    errors = [error for entry in entries if (error := as_str(entry.get("error")))]
    printed = [error.removeprefix("Server stderr: ") for error in errors if error.startswith("Server stderr: ")]
    causes = dict.fromkeys(map(cause_in, [*errors[-1:], *printed[-1:]]))
    return f"the MCP server {name} is {status} ({'. It printed: '.join(causes) or 'it never answered'})"


def _read_message(event: Json, owners: dict[str, str], log: ClientLog) -> list[str]:
    """Note a message's text and its uses of treatments, and return the tools that it calls."""
    blocks = as_dicts(as_dict(event.get("message")).get("content"))
    for block in blocks:
        if block.get("type") == "text" and not event.get("parent_tool_use_id"):
            log.answer = as_str(block.get("text")) or log.answer
        elif block.get("type") == "tool_use":
            log.uses.update(_treatments_behind(str(block.get("name")), as_dict(block.get("input")), owners))
    return [str(block.get("name")) for block in blocks if block.get("type") == "tool_use"]


def _treatments_behind(tool: str, given: Json, owners: dict[str, str]) -> list[str]:
    called = as_str(given.get("skill") if tool == "Skill" else given.get("subagent_type")) or ""
    if ":" in called:
        return [f"plugin:{called.partition(':')[0]}"]
    if tool == "Skill":
        return [f"skill:{called}"]
    return [name for prefix, name in owners.items() if tool.startswith(prefix)]


def _total(results: Sequence[Json]) -> Decimal | None:
    """Return the cost of all prompts. A resumed session reports a running total, but older versions restart at zero."""
    total, previous_cost, previous_output = Decimal(0), Decimal(0), 0
    for result in results:
        reported = result.get("total_cost_usd")
        if not isinstance(reported, int | float) or not isfinite(reported) or reported < 0:
            return None
        cost = Decimal(f"{reported:.12f}").normalize()
        output = sum(
            positive(as_dict(use).get("outputTokens")) or 0 for use in as_dict(result.get("modelUsage")).values()
        )
        new_output = positive(as_dict(result.get("usage")).get("output_tokens")) or 0
        running = cost >= previous_cost and (not output or output >= previous_output + new_output)
        total += cost - previous_cost if running else cost
        previous_cost, previous_output = cost, output
    return total


class JobsAfterAnswer:
    """Each call reads the new output, and returns the background commands if they alone keep the client running."""

    def __init__(self, output: Path) -> None:
        self._output = output
        self._read_bytes = 0
        self._tasks: list[Json] = []
        self._result: Json | None = None

    def __call__(self) -> Lingering | None:
        with suppress(FileNotFoundError), self._output.open("rb") as lines:
            lines.seek(self._read_bytes)
            for line in lines:
                if not line.endswith(b"\n"):
                    return None
                self._read_bytes += len(line)
                with suppress(ValueError, RecursionError):
                    self._on_event(as_dict(loads(line)))
        if self._result is None or {task.get("task_type") for task in self._tasks} != {"local_bash"}:
            return None  # a subagent will bring another answer
        outputs = frozenset(f"{task.get('task_id')}.output" for task in self._tasks)
        return Lingering(outputs, int(bool(self._result.get("is_error"))), self._read_bytes)

    def _on_event(self, event: Json) -> None:
        match event.get("type"), event.get("subtype"):
            case "system", "background_tasks_changed":
                self._tasks = as_dicts(event.get("tasks"))
            case "result", _:
                self._result = event
            case ("assistant" | "user", _) | ("system", "init" | "task_notification"):
                self._result = None
