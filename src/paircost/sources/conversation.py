"""A conversation as the attribution of cost sees it: each call's token counts, and the sizes of what its prompt gained.

Clients' logs and trials' transcripts are both read into these types. They hold sizes and short labels, never the text.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

from paircost.pricing.tokens import Tokens

# Sources. A tool's results are TOOL + its name.
OPENING = "opening"  # the system prompt, tools' definitions, instruction files and skills
PROMPTS = "prompts"  # what the user wrote, and the reminders that the client added
OUTPUT = "output"  # the model's text, thinking and tool calls: when written, and each time they are sent again
SUBAGENTS = "subagents"
COMPACTION = "compaction"  # the call that writes a summary, and the summary each time it is sent
OTHER = "other"  # titles and other side calls, fees, and what the log does not show
TOOL = "tool:"

# Details of the opening. An MCP server's tools are MCP + its name.
SYSTEM_PROMPT = "system prompt"
BUILT_IN_TOOLS = "built-in tools"
INSTRUCTIONS = "instruction files"
SKILLS = "skills"
MCP = "mcp:"

IMAGE_CHARS = 4_500  # an image is some 1,600 tokens, whatever the length of its encoding
SUMMARY_TOKENS = 3_000  # a guess, for a compaction that was not logged

Piece = tuple[str, str, int]  # a part of a prompt: its source, a detail such as a file or "", and its characters
Role = Literal["main", "subagent", "compaction", "side"]

_NAMING_ARGUMENTS = ("filePath", "absolute_path", "path", "url", "skill", "subagent_type")
_LONGEST_DETAIL = 200
_HOST = re.compile(r"\w+://(?:[^/?#]*@)?([^/?#]*)")
_SETUP = re.compile(r"""\s*(?:(?:cd|export|source|set)\s[^;&\n]*(?:&&|;|\n)|\w+=(?:"[^"]*"|'[^']*'|\S*)\s|#.*\n|\()""")
_PROGRAM = re.compile(r"\s*(?:[^\s=]*/)?([\w.+-]+)(?: +([a-z][a-z-]*)(?!\S))?")
_WITH_SUBCOMMANDS = frozenset(
    "apt aws az brew bun bundle cargo deno docker dotnet gcloud gh git go gradle helm just kubectl make mise mvn npm "  # noqa: SIM905
    "npx pip pnpm poetry terraform uv yarn".split()
)


@dataclass(slots=True)
class Step:
    """One billed model call, and what its prompt gained."""

    model: str
    tokens: Tokens
    added: list[Piece]  # what the prompt holds, in order, beyond the prompt of the thread's step before
    at: float | None = None  # seconds since 1970
    restart: bool = False  # the prompt does not extend the one before, so `added` is all that is known of it
    usd: float | None = None  # where a meter priced it; otherwise the tokens are priced
    estimated: bool = False  # its tokens or dollars are not the provider's own figures
    paid: bool = True  # False for history that a fork copied, which gives context and was paid for elsewhere
    tier: str | None = None
    region: str | None = None
    web_searches: int = 0
    calls: int = 1  # 0 for tokens that a log gives only as part of a total
    new_opening: bool = False  # the system prompt or the tools changed


@dataclass(slots=True)
class Thread:
    """Calls that share one growing context. Only a main thread's cost is split among the pieces of its prompts."""

    steps: list[Step]
    role: Role = "main"
    name: str = ""  # such as a subagent's type


@dataclass(slots=True)
class Conversation:
    """A client's session, or a trial."""

    id: str
    client: str  # as a plan's `agent` names it
    project: str  # a session's folder, or a trial's arm
    threads: list[Thread] = field(default_factory=list)
    servers_called: set[str] = field(default_factory=set)  # by any thread, each as its tools' `definition_detail`

    def since(self, moment: float) -> "Conversation":
        """Leave the earlier calls as context only, and return the conversation."""
        for thread in self.threads if moment else ():
            for step in thread.steps:
                step.paid = step.paid and (step.at or 0) >= moment
        return self


def tool_detail(arguments: Mapping[str, object]) -> str:
    """Return what a tool call was about: the program that it ran, or the file or host that it read."""
    if type(path := arguments.get("file_path")) is str:  # the commonest
        return path[:_LONGEST_DETAIL]
    command = arguments.get("command") or arguments.get("cmd")
    if isinstance(command, list) and command:
        command = command[-1] if command[1:2] in (["-c"], ["-lc"]) else " ".join(map(str, command))
    if isinstance(command, str):
        return program_of(command[:400])
    for key in _NAMING_ARGUMENTS:
        if isinstance(value := arguments.get(key), str):
            return (host[1] if (host := _HOST.match(value)) else value)[:_LONGEST_DETAIL]
    return ""


@lru_cache(4096)
def program_of(command: str) -> str:
    """Return `git diff` for `cd app && git diff main | head`. Arguments are left out, as they can hold secrets."""
    start = 0
    while setup := _SETUP.match(command, start):
        start = setup.end()
    if not (found := _PROGRAM.match(command, start)):
        return ""
    return f"{found[1]} {found[2]}" if found[2] and found[1] in _WITH_SUBCOMMANDS else found[1]


def definition_detail(tool_name: str) -> str:
    """Return the part of the opening that a tool's definition belongs to."""
    return MCP + tool_name.split("__")[1] if tool_name.startswith("mcp__") else BUILT_IN_TOOLS
