"""What the runner needs from a client."""

import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any, ClassVar

from paircost.agents.project import Project, ProjectLayout, text_of
from paircost.meter.session import TrialSession
from paircost.plan.commands import Invocation
from paircost.plan.mcp_servers import McpServer
from paircost.plan.schema import Arm
from paircost.rehearsal.script import ToolCall
from paircost.usage.base import Vendor
from paircost.util.json_values import Json, as_dict


@dataclass(frozen=True)
class ResolvedArm:
    """An arm with its program found, and its files as copies that match the lock."""

    arm: Arm
    program: list[str]
    plugins: list[Path] = field(default_factory=list)
    skills: list[Path] = field(default_factory=list)
    instructions: list[Path] = field(default_factory=list)
    mcp_servers: dict[str, McpServer] = field(default_factory=dict)
    readable: list[Path] = field(default_factory=list)  # what a sandbox must show for all this to work
    proxy: Invocation | None = None
    settings: Json = field(default_factory=dict)
    overlay: Path | None = None
    secrets: dict[str, str] = field(default_factory=dict, repr=False)  # those of its MCP servers, by variable

    @property
    def instruction_text(self) -> str:
        return "\n\n".join(text_of(path) for path in self.instructions)


@dataclass(frozen=True)
class LaunchContext:
    """Where one trial's agent runs."""

    resolved: ResolvedArm
    workspace: Path
    home: Path
    meter_url: str
    session: TrialSession
    project: Project = field(default_factory=Project)
    relay_urls: dict[str, str] = field(default_factory=dict)  # where the client reaches each MCP server with a `url`
    kept: dict[str, Any] = field(default_factory=dict)  # what `Agent.prepare` found, before the agent could change it

    def mcp_servers(self) -> dict[str, Json]:
        """Return each server's `command`, `args` and `env`, or else its `url` and `headers`."""
        secrets = self.resolved.secrets
        return {
            name: {"url": self.relay_urls[name], "headers": {"x-api-key": self.session.key}}
            if server.url
            else {
                "command": server.command,
                "args": server.args,
                "env": server.env | {own: secrets[variable] for own, variable in server.env_from.items()},
            }
            for name, server in self.resolved.mcp_servers.items()
        }


@dataclass(frozen=True)
class Launch:
    """The command that gives a client one prompt."""

    argv: list[str]
    env: dict[str, str] = field(default_factory=dict)
    stdin: str | None = None


@dataclass(frozen=True)
class Lingering:
    """A client that has answered, and stays only for commands that it left in the background."""

    outputs: frozenset[str]  # the name of the file that each of them prints to
    exit_code: int  # what the client would exit with
    printed_bytes: int  # tells one wait from the next


@dataclass
class ClientLog:
    """What a client said about its run. None of it decides success, and its cost is a cross-check."""

    answer: str = ""
    cost_usd: Decimal | None = None
    sessions: list[str] = field(default_factory=list)
    version: str | None = None
    main_models: set[str] = field(default_factory=set)
    # Treatments are named like "plugin:NAME", "mcp:NAME" and "skill:NAME". None: the client does not list them.
    loaded: set[str] | None = None
    load_faults: list[str] = field(default_factory=list)
    uses: Counter[str] = field(default_factory=Counter)
    denied_tools: set[str] = field(default_factory=set)
    denied_treatments: set[str] = field(default_factory=set)
    failed_hooks: set[str] = field(default_factory=set)  # by their event
    project: Project = field(default_factory=Project)
    project_loaded: set[str] = field(default_factory=set)
    project_left_out: list[str] = field(default_factory=list)


class Agent(ABC):
    """One kind of client: how to set it up, start it and read its output."""

    program: ClassVar[str | None] = None  # looked up on PATH, unless the arm gives a `command`
    install: ClassVar[str] = ""
    vendor: ClassVar[Vendor | None] = None  # whose API it calls when the model's name does not say
    accepts: ClassVar[frozenset[str]] = frozenset()  # the optional keys of an arm that it can honour
    efforts: ClassVar[tuple[str, ...] | None] = None
    layout: ClassVar[ProjectLayout] = ProjectLayout()
    sample_steps: ClassVar[tuple[str | ToolCall, ...]] = ("ls -A", "git status")  # what `check` has it do
    refused_settings: ClassVar[tuple[str, ...]] = ()  # keys of an arm's `settings` that the plan's own keys replace

    def check(self, arm: Arm) -> None:  # noqa: B027
        """Refuse an arm that this client would not run as it is written."""

    def prepare(self, context: LaunchContext) -> None:  # noqa: B027
        """Write the client's configuration into the fresh home."""

    @abstractmethod
    def launch(self, context: LaunchContext, prompt: str, session_id: str | None) -> Launch:
        """Return the command for one prompt, which resumes `session_id` if there is one."""

    @abstractmethod
    def read(self, context: LaunchContext, outputs: Sequence[Path]) -> ClientLog:
        """Read what the client printed, a file for each prompt. It may have been killed in mid-line."""

    def lingering(self, output: Path) -> Callable[[], Lingering | None] | None:
        """For a client that waits for its background commands, return a function that follows its output."""
        return None

    def cache_ttl(self, context: LaunchContext) -> str | None:
        return None


def json_lines(path: Path) -> Iterator[dict[str, Any]]:
    """Yield each line of a file that is a JSON object, and skip the others."""
    with path.open(encoding="utf-8", errors="replace") as lines:
        for line in lines:
            with suppress(ValueError, RecursionError):
                if isinstance(event := json.loads(line), dict):
                    yield event


def declared_treatments(resolved: ResolvedArm) -> list[str]:
    return [
        *(f"plugin:{plugin_name(plugin)}" for plugin in resolved.plugins),
        *(f"mcp:{name}" for name in resolved.mcp_servers),
        *(f"skill:{skill.name}" for skill in resolved.skills),
        *(f"hook:{event}" for event, hooks in as_dict(resolved.settings.get("hooks")).items() if hooks),
    ]


def plugin_name(plugin: Path) -> str:
    # A broken manifest shows up in the trial, as a plugin that did not load.
    with suppress(OSError, ValueError, LookupError, TypeError):
        return str(json.loads((plugin / ".claude-plugin" / "plugin.json").read_bytes())["name"])
    return plugin.name
