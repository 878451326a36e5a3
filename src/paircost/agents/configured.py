"""What Codex, Gemini CLI and opencode share: a settings folder, JSON events, and no list of what they loaded."""

import html
import re
import shutil
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import ClassVar, Self

from paircost.agents.base import Agent, ClientLog, LaunchContext, json_lines
from paircost.agents.hook_notes import noting_hooks, read_notes
from paircost.agents.hooks import PROJECT, SETTINGS, HookProof, folder_variables, hooks_in
from paircost.agents.project import settings_in
from paircost.errors import BadInputError
from paircost.plan.client_settings import merged
from paircost.plan.commands import texts_in
from paircost.plan.schema import Arm
from paircost.util.json_values import Json, as_dict, as_dicts, as_str

_HOOK_NOTES = "paircost-hooks"
_LISTED_SKILL = re.compile(
    r"<name>([^<]+)</name>\s*<description>(?:(?!<location>).)*<location>[^<]*/([^/<]+)/SKILL\.md</location>", re.DOTALL
)
# A client would drop the effort of these models, or send one that the API refuses.
_WITHOUT_EFFORT = re.compile(r"gemini-[12]\.|gpt-[34]")


@dataclass(frozen=True)
class OfferedTreatments:
    """The skills and MCP servers that the model can use."""

    skills: dict[str, str] = field(default_factory=dict)  # each one's folder, by the name that the model calls it
    servers: dict[str, str] = field(default_factory=dict)  # each one's name, by the prefix of its tools
    skill_tool: str | None = None

    @classmethod
    def with_skill_tool(
        cls, request: Json, skill_tool: str, servers: Sequence[str], prefix: Callable[[str], str]
    ) -> Self:
        """Read the first request of a client that lists its skills in XML, and loads one through a tool."""
        tools = tool_names(request)
        listed = _LISTED_SKILL.findall(system_text(request)) if skill_tool in tools else []
        skills = {html.unescape(name): html.unescape(folder) for name, folder in listed}
        return cls(skills, servers_with_tools(tools, servers, prefix), skill_tool)

    @property
    def treatments(self) -> set[str]:
        return {f"skill:{name}" for name in self.skills.values()} | {f"mcp:{name}" for name in self.servers.values()}

    def treatments_behind(self, tool: str, arguments: Json) -> list[str]:
        if tool == self.skill_tool:
            return [f"skill:{folder}" for name, folder in self.skills.items() if name == arguments.get("name")]
        prefix = _longest_prefix(tool, self.servers)
        return [f"mcp:{self.servers[prefix]}"] if prefix else []


def system_text(request: Json) -> str:
    return "\n".join(texts_in(request.get("system")))


def tool_names(request: Json) -> set[str]:
    """Return the names of a request's tools and of their namespaces, in any API's shape."""
    names, waiting = set(), as_dicts(request.get("tools"))
    while waiting:
        tool = waiting.pop()
        if name := as_str(tool.get("name")) or as_str(as_dict(tool.get("function")).get("name")):
            names.add(name)
        waiting += [*as_dicts(tool.get("tools")), *as_dicts(tool.get("functionDeclarations"))]
    return names


def servers_with_tools(tools: Iterable[str], servers: Sequence[str], prefix: Callable[[str], str]) -> dict[str, str]:
    declared = {prefix(name): name for name in servers}
    return {found: declared[found] for tool in tools if (found := _longest_prefix(tool, declared))}


def _longest_prefix(tool: str, prefixes: Iterable[str]) -> str:
    """Return the longest prefix that fits, since the tools of `docs_v2` also start with the prefix of `docs`."""
    return max(filter(tool.startswith, prefixes), key=len, default="")


class ConfiguredClient(Agent):
    """A client that is set up through a settings folder, and whose first request shows what it loaded."""

    accepts = frozenset({"effort", "args", "mcp_servers", "skills", "instructions", "settings"})
    folder: ClassVar[str]  # in the home
    instruction_file: ClassVar[str]
    session_field: ClassVar[str]
    # It is kept from a project's own folder, whose settings could leave the meter. Its own links to these.
    linked: ClassVar[tuple[str, ...]] = ()
    project_settings: ClassVar[tuple[str, ...]] = ()  # the files from which hooks are taken, and nothing else

    def check(self, arm: Arm) -> None:
        if arm.effort and _WITHOUT_EFFORT.match(str(arm.model)):
            raise BadInputError(f"{arm.model} has no effort levels. Remove `effort` from its arm.")

    def prepare(self, context: LaunchContext) -> None:
        resolved, folder = context.resolved, context.home / self.folder
        folder.mkdir(parents=True)
        for name in self.linked if resolved.arm.load_project else ():
            if (context.workspace / name).is_dir():
                (folder / Path(name).name).symlink_to(context.workspace / name)
        for skill in resolved.skills:
            shutil.copytree(skill, folder / "skills" / skill.name)
        if resolved.instructions:
            (folder / self.instruction_file).write_text(resolved.instruction_text, encoding="utf-8")
        files = self.project_settings if resolved.arm.load_project else ()
        project = reduce(merged, (settings_in(context.workspace / name) for name in files), Json())
        variables = folder_variables(context.home, context.workspace)
        hooks = [*hooks_in(project, PROJECT, variables), *hooks_in(resolved.settings, SETTINGS, variables)]
        laid_over = any(resolved.overlay and (resolved.overlay / name).exists() for name in files)
        context.kept["hooks"], context.kept["project"] = HookProof(hooks, project_is_treatment=laid_over), project
        noting = {"hooks": noting_hooks(hooks, folder / _HOOK_NOTES)} if hooks else {}
        self.configure(context, folder, resolved.settings | noting)

    def read(self, context: LaunchContext, outputs: Sequence[Path]) -> ClientLog:
        log, offer = ClientLog(), OfferedTreatments()
        if context.session.starting_parts is not None:
            offer = self.offer(context.session.starting_parts, list(context.resolved.mcp_servers))
            log.loaded = offer.treatments
            if subagents := [part for part in context.project.parts if part.startswith("subagent:")]:
                words = set(re.findall(r"[\w/-]+", "\n".join(texts_in(context.session.starting_parts))))
                log.loaded.update(part for part in subagents if part.removeprefix("subagent:") in words)
            if context.resolved.arm.load_project:  # no request shows these
                log.loaded.update(part for part in context.project.parts if part.startswith("command:"))
            # These clients make no side call before the main loop's first, and may swap the model without a word.
            asked = [call.requested_model for call in context.session.calls if call.requested_model]
            log.main_models.update(asked[:1])
        for output in outputs:
            log.answer = self.read_turn(self._noting_sessions(output, log), offer, log)
        if hooks := deepcopy(context.kept.get("hooks")):
            read_notes(hooks, context.home / self.folder / _HOOK_NOTES, log)
            unused = context.kept["project"].keys() - {"hooks", "instructions", "$schema"}
            log.project_left_out = [f"setting:{name}" for name in sorted(unused)]
        return log

    def _noting_sessions(self, output: Path, log: ClientLog) -> Iterator[Json]:
        for event in json_lines(output):
            if (session_id := as_str(event.get(self.session_field))) and session_id not in log.sessions:
                log.sessions.append(session_id)
            yield event

    @abstractmethod
    def configure(self, context: LaunchContext, folder: Path, own: Json) -> None:
        """Write the client's settings file. `own` holds the arm's settings, and all hooks."""

    @abstractmethod
    def offer(self, first_request: Json, servers: Sequence[str]) -> OfferedTreatments: ...

    @abstractmethod
    def read_turn(self, events: Iterator[Json], offer: OfferedTreatments, log: ClientLog) -> str:
        """Note one prompt's uses and denials in the log, and return its answer."""
