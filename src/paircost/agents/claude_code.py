"""Claude Code, in print mode: starting it, and reading its stream-json output."""

import json
import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from json import loads
from math import isfinite
from pathlib import Path

from paircost.agents.base import Agent, ClientLog, Launch, LaunchContext, Lingering, json_lines
from paircost.usage.base import positive
from paircost.util.json_values import Json, as_dict, as_dicts, as_str

_CONFIG_FOLDER = ".claude"
_COULD_NOT_START = (126, 127)


def read_log(outputs: Sequence[Path]) -> ClientLog:
    log = ClientLog()
    results = [_read_turn(output, log) for output in outputs]
    log.answer = as_str(results[-1].get("result")) or log.answer
    log.cost_usd = _total(results)
    return log


def _read_turn(output: Path, log: ClientLog) -> Json:
    """Add one prompt's events to the log, and return its last result, which holds the total so far."""
    result: Json = {}
    owners: dict[str, str] = {}
    hooks_fired = 0
    for event in json_lines(output):
        match event.get("type"), event.get("subtype"):
            case "system", "init":
                owners = _read_start(event, log)
            case "system", "permission_denied":
                log.denied_tools.add(str(event.get("tool_name")))
            case "system", "hook_response":
                hooks_fired += 1
                if event.get("exit_code") in _COULD_NOT_START:
                    error = str(event.get("stderr"))[:200].strip()
                    log.load_faults.append(f"the hook {event.get('hook_name')} could not start: {error}")
            case "assistant", _:
                _read_message(event, owners, log)
            case "result", _:
                result = event
    plugins = [name for name in log.loaded or () if name.startswith("plugin:")]
    if len(plugins) == 1:  # the event does not say whose hook it is
        log.uses[plugins[0]] += hooks_fired
    for denial in as_dicts(result.get("permission_denials")):
        log.denied_tools.add(tool := str(denial.get("tool_name")))
        log.denied_treatments.update(_treatments_behind(tool, as_dict(denial.get("tool_input")), owners))
    return result


def _read_start(event: Json, log: ClientLog) -> dict[str, str]:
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
        if (status := server.get("status")) not in ("connected", "pending"):
            log.load_faults.append(f"the MCP server {name} is {status} (does it need a path in `expose`?)")
    return owners


def _read_message(event: Json, owners: dict[str, str], log: ClientLog) -> None:
    for block in as_dicts(as_dict(event.get("message")).get("content")):
        if block.get("type") == "text" and not event.get("parent_tool_use_id"):
            log.answer = as_str(block.get("text")) or log.answer
        elif block.get("type") == "tool_use":
            log.uses.update(_treatments_behind(str(block.get("name")), as_dict(block.get("input")), owners))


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


class ClaudeCode(Agent):
    """Runs `claude -p` with a fresh configuration folder."""

    program = "claude"
    install = "npm install -g @anthropic-ai/claude-code"
    vendor = "anthropic"
    accepts = frozenset({"effort", "cache_ttl", "args", "plugins", "mcp_servers", "skills", "instructions"})
    efforts = ("low", "medium", "high", "xhigh", "max")  # on any other, the client warns and uses its default
    reserved = ("CLAUDE_CONFIG_DIR", "CLAUDE_CODE_USE_FOUNDRY")

    def cache_ttl(self, context: LaunchContext) -> str:
        """Return the cache lifetime to pin. Unpinned, it would change if a subscription ran into credits."""
        return context.resolved.arm.cache_ttl or ("1h" if context.session.routes["anthropic"].subscription else "5m")

    def prepare(self, context: LaunchContext) -> None:
        config = context.home / _CONFIG_FOLDER
        config.mkdir()
        for skill in context.resolved.skills:
            shutil.copytree(skill, config / "skills" / skill.name)
        memory = [context.resolved.instruction_text]
        own_files = [context.workspace / name for name in ("CLAUDE.md", ".claude/CLAUDE.md")]
        if (agents_file := context.workspace / "AGENTS.md").is_file() and not any(map(Path.exists, own_files)):
            # The client falls back on AGENTS.md in a project, but not in a folder added with --add-dir.
            memory.append(agents_file.read_text(encoding="utf-8-sig", errors="replace"))
        if any(memory):
            (config / "CLAUDE.md").write_text("\n\n".join(filter(None, memory)), encoding="utf-8")

    def launch(self, context: LaunchContext, prompt: str, session_id: str | None) -> Launch:
        resolved = context.resolved
        arm = resolved.arm
        argv = [*resolved.program, "-p", "--output-format", "stream-json", "--verbose", "--model", str(arm.model)]
        argv += ["--permission-mode", "bypassPermissions"]
        # "user" is the fresh config directory. Project settings would bring in the parent folders' files, and the
        # fixture's hooks, MCP servers and base URL; adding the workspace as a folder brings its instructions alone.
        argv += ["--setting-sources", "user", "--add-dir", str(context.workspace)]
        argv += ["--settings", json.dumps({"env": {"ANTHROPIC_BASE_URL": context.meter_url}})]
        if arm.effort:
            argv += ["--effort", arm.effort]
        if resolved.plugins:
            argv.append("--include-hook-events")
        for plugin in resolved.plugins:
            argv += ["--plugin-dir", str(plugin)]
        if resolved.mcp_servers:
            servers = {
                name: server.model_dump(include={"command", "args", "env"})
                for name, server in resolved.mcp_servers.items()
            }
            argv += ["--mcp-config", json.dumps({"mcpServers": servers})]
        if session_id:
            argv += ["--resume", session_id]
        env = {
            "CLAUDE_CONFIG_DIR": str(context.home / _CONFIG_FOLDER),
            "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1",
            "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",  # its path would make every system prompt different
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_PROMPT_CACHE_TTL": self.cache_ttl(context),
            "CLAUDE_CODE_SUBAGENT_PROMPT_CACHE_TTL": arm.cache_ttl or "5m",
            "ENABLE_TOOL_SEARCH": "true",  # some versions turn it off behind any proxy, and send 20 KB more
        }
        if os.geteuid() == 0:
            env["IS_SANDBOX"] = "1"  # or the client refuses to skip its permission prompts as root
        return Launch([*argv, *arm.args], env, stdin=prompt)

    def lingering(self, output: Path) -> JobsAfterAnswer:
        return JobsAfterAnswer(output)

    def read(self, context: LaunchContext, outputs: Sequence[Path]) -> ClientLog:
        return read_log(outputs)
