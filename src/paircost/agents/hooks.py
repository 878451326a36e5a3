"""A client's hooks: which ones a trial declares, and whether the client's events show that they worked."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from paircost.agents.base import ClientLog
from paircost.agents.project import settings_in
from paircost.plan.imports import SCRIPT_SUFFIXES
from paircost.util.json_values import Json, as_dict, as_dicts, as_str
from paircost.util.wording import cause_in

PROJECT, SETTINGS = "project", "settings"
_MARK = "paircost: settings read"
# The client drops a whole settings file for one bad value, and says nothing. This hook shows that it did not.
MARKER_SETTINGS: Json = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": f"echo {_MARK} >&2"}]}]}}
_COULD_NOT_START = (126, 127)
_BLOCKED = 2  # the exit status by which a hook refuses an action
# A project's hooks for these mostly ring a bell on a desktop, which no trial has.
_AT_THE_END = ("Stop", "SubagentStop", "AfterAgent", "SessionEnd", "Notification")
_PROJECTS_OWN = " (it is the fixture's own: give it what it needs, or `remove` its settings file in each arm)"
_NOT_ONE_PLAIN_COMMAND = re.compile(r"[;&|<>`(\n*]")


@dataclass(frozen=True)
class Hook:
    """One declared hook."""

    owner: str  # PROJECT, SETTINGS or "plugin:NAME"
    event: str
    matcher: str
    handler: Json
    variables: Mapping[str, str]  # those that its command may use for a folder

    @property
    def treatment(self) -> str:
        return self.owner if self.owner.startswith("plugin:") else f"hook:{self.event}"

    def runs_for(self, name: str) -> bool:
        """Return whether it belongs to an event's name, such as `PreToolUse:Bash`."""
        event, _, subject = name.partition(":")
        with suppress(re.error):
            return event == self.event and (
                not subject or self.matcher == "*" or bool(re.search(self.matcher, subject))
            )
        return False

    @property
    def script(self) -> Path | None:
        """The file that it runs, if its command plainly names one."""
        command = as_str(self.handler.get("command")) or ""
        if _NOT_ONE_PLAIN_COMMAND.search(command) or "args" in self.handler:
            return None
        with suppress(ValueError):
            for place, word in enumerate(shlex.split(command)[:2]):
                word = re.sub(r"^~(?=/)", "$HOME", word)
                path = re.sub(r"\$\{?(\w+)\}?", lambda found: self.variables.get(found[1], found[0]), word)
                if not re.search(r"\$|^\w+=", path) and (path.endswith(SCRIPT_SUFFIXES) if place else "/" in path):
                    return Path(self.variables["PWD"], path)
        return None


def folder_variables(home: Path, workspace: Path) -> dict[str, str]:
    own = {"HOME": str(home), "CLAUDE_CONFIG_DIR": str(home / ".claude")}
    return own | dict.fromkeys(("PWD", "CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR"), str(workspace))


def hooks_in(settings: Json, owner: str, variables: Mapping[str, str]) -> Iterator[Hook]:
    for event, groups in as_dict(settings.get("hooks")).items():
        for group in as_dicts(groups):
            for handler in as_dicts(group.get("hooks")):
                yield Hook(owner, event, as_str(group.get("matcher")) or "", handler, variables)


def hooks_of_plugin(plugin: Path, owner: str, variables: Mapping[str, str]) -> Iterator[Hook]:
    named = settings_in(plugin / ".claude-plugin" / "plugin.json").get("hooks")
    entries = ["hooks/hooks.json", *(named if isinstance(named, list) else [named])]
    files = dict.fromkeys(os.path.normpath(plugin / entry) for entry in entries if isinstance(entry, str))
    for settings in (*(settings_in(Path(file)) for file in files), *({"hooks": table} for table in as_dicts(entries))):
        yield from hooks_in(settings, owner, {**variables, "CLAUDE_PLUGIN_ROOT": str(plugin)})


@dataclass
class HookProof:
    """Follows a trial's hook events. A failure voids the trial only where the agent's work cannot have caused it."""

    hooks: Sequence[Hook] = ()
    marked: bool = False  # whether the arm's settings hold MARKER_SETTINGS
    project_is_treatment: bool = False  # as when an overlay brings the project's settings
    turned_off: bool = False  # by the project's settings
    _started: Counter[str] = field(default_factory=Counter)
    _tool_calls: Counter[str] = field(default_factory=Counter)
    _errors: dict[str, list[str]] = field(default_factory=dict)
    _mark_seen: bool = False
    _model_has_answered: bool = False

    def __post_init__(self) -> None:
        # Such a hook may never fire in a short check, and then fail in each paid trial.
        self._missing = [hook for hook in self.hooks if hook.script and not os.path.lexists(hook.script)]

    def on_message(self, tools: Sequence[str]) -> None:
        self._model_has_answered = True
        self._tool_calls.update(f"PreToolUse:{tool}" for tool in tools)

    def on_start(self, event: Json) -> None:
        self._started[str(event.get("hook_event"))] += 1

    def on_response(self, event: Json, log: ClientLog) -> None:
        name, code = str(event.get("hook_name")), event.get("exit_code")
        if _MARK in str(event.get("stderr")):
            self._mark_seen = True
            return
        hooks = [hook for hook in self.hooks if hook.runs_for(name)]  # the event does not say whose hook it is
        answered = bool(str(event.get("stdout", "not known")).strip()) or code == _BLOCKED
        for owner, treatment in {(hook.owner, hook.treatment) for hook in hooks}:
            if owner == PROJECT:
                log.project_loaded.add(treatment)
            else:
                log.uses[treatment] += owner != SETTINGS or answered
        failed = event.get("outcome") in ("error", "cancelled") or code in _COULD_NOT_START
        if not failed or (code == _BLOCKED and self._model_has_answered):
            return
        log.failed_hooks.add(name.partition(":")[0])
        cause = "it timed out" if event.get("outcome") == "cancelled" else cause_in(str(event.get("stderr") or ""))
        cause = cause or f"it exited with {code}"
        if hooks and not any(map(self._matters, hooks)):
            return
        if hooks and not any(map(self._is_treatment, hooks)):
            cause += _PROJECTS_OWN
        if code in _COULD_NOT_START:
            log.load_faults.append(f"the hook {name} could not start: {cause}")
        elif not self._model_has_answered:
            log.load_faults.append(f"the hook {name} failed: {cause}")
        elif event.get("outcome") == "error":
            self._errors.setdefault(name, []).append(cause)

    def faults(self, log: ClientLog) -> Iterator[str]:
        """Yield what is wrong once all events are read, besides the faults that the log has."""
        if self.turned_off and self.hooks:
            yield "the fixture's `disableAllHooks` turns the arm's hooks off"
            return
        for hook in self._missing:
            said = any(fault.startswith(f"the hook {hook.event}") for fault in log.load_faults)
            if self._matters(hook) and not said and not os.path.lexists(str(hook.script)):
                whose = "" if self._is_treatment(hook) else _PROJECTS_OWN
                yield f"the hook {hook.event} has no script to run: {hook.handler['command']}{whose}"
        for name, causes in self._errors.items():
            if len(causes) >= self._tool_calls[name] > 0:
                yield f"the hook {name} failed each time that it ran: {causes[0]}"
        if log.loaded is None:
            return
        log.loaded.update(hook.treatment for hook in self.hooks if hook.owner == SETTINGS)
        at_start = {
            str(hook.handler.get("command"))
            for hook in self.hooks
            if self._is_treatment(hook)
            and hook.runs_for("SessionStart:startup")
            and hook.handler.get("type") == "command"
        }
        if self.marked and not self._mark_seen:
            yield "the client ignored the arm's settings, as it does when any value in them is not valid"
        elif self._started["SessionStart"] - self.marked < len(at_start):
            yield "a SessionStart hook of the arm did not run"

    def _is_treatment(self, hook: Hook) -> bool:
        return hook.owner != PROJECT or self.project_is_treatment

    def _matters(self, hook: Hook) -> bool:
        return self._is_treatment(hook) or hook.event not in _AT_THE_END
