"""opencode, with `run`."""

import json
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from paircost.agents.base import ClientLog, Launch, LaunchContext
from paircost.agents.configured import ConfiguredClient, OfferedTreatments
from paircost.agents.environment import openai_url
from paircost.agents.project import ProjectLayout
from paircost.errors import BadInputError
from paircost.meter.routes import maker_of
from paircost.plan.client_settings import merged
from paircost.plan.commands import texts_in
from paircost.plan.schema import Arm
from paircost.util.json_values import Json, as_dict, as_str

_DENIAL = re.compile("The user (has specified a rule which prevents|rejected permission)")
# The project's settings and other clients' skills are searched for in every folder above the workspace too.
_TURNED_OFF = ("PROJECT_CONFIG", "EXTERNAL_SKILLS", "MODELS_FETCH", "AUTOUPDATE", "LSP_DOWNLOAD")
_PROJECT_INSTRUCTIONS = ("AGENTS.md", "CLAUDE.md", "CONTEXT.md")  # the client reads the first that it finds
_PROJECT_SKILLS = (".opencode/skills", ".claude/skills", ".agents/skills")
_PROJECT_AGENTS = (".opencode/agent", ".opencode/agents")
_PROJECT_COMMANDS = (".opencode/command", ".opencode/commands")


class OpenCode(ConfiguredClient):
    """Runs `opencode run` with the meter as its only provider."""

    program = "opencode"
    install = "npm install -g opencode-ai"
    vendor = "openai"
    efforts = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
    folder = ".config/opencode"
    instruction_file = "AGENTS.md"
    session_field = "sessionID"
    layout = ProjectLayout(
        _PROJECT_INSTRUCTIONS, {"skill": _PROJECT_SKILLS, "subagent": _PROJECT_AGENTS, "command": _PROJECT_COMMANDS}
    )
    linked = (*_PROJECT_AGENTS, *_PROJECT_COMMANDS)
    project_settings = ("opencode.json", "opencode.jsonc", ".opencode/opencode.json")
    refused_settings = ("mcp", "plugin", "hooks", "enabled_providers")

    def check(self, arm: Arm) -> None:
        super().check(arm)
        if shutil.which("rg", path=arm.env.get("PATH")) is None:
            raise BadInputError(
                "opencode needs `rg` on PATH for its search and skill tools, or it downloads one in every trial. "
                "Install ripgrep."
            )

    def configure(self, context: LaunchContext, folder: Path, own: Json) -> None:
        name, provider = _provider(context)
        instructions = [context.workspace / name for name in _PROJECT_INSTRUCTIONS]
        skills = [context.workspace / name for name in _PROJECT_SKILLS]
        named = texts_in(context.kept["project"].get("instructions"))
        more = [str(context.workspace / pattern) for pattern in named if "://" not in pattern]
        settings = {
            "model": f"{name}/{context.resolved.arm.model}",
            "enabled_providers": [name],
            "provider": {name: provider},
            "instructions": [str(path) for path in instructions if path.is_file()][:1] + more,
            "skills": {"paths": [str(path) for path in skills if path.is_dir()]},
            "mcp": {name: _server(each) for name, each in context.mcp_servers().items()},
            "share": "disabled",
            "snapshot": False,
        }
        (folder / "opencode.json").write_text(json.dumps(merged(own, settings)), encoding="utf-8")
        # Without these two, each start installs its plugin library from npm.
        (folder / "node_modules").mkdir()
        installed = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
        (folder / "package-lock.json").write_text(json.dumps(installed), encoding="utf-8")

    def launch(self, context: LaunchContext, prompt: str, session_id: str | None) -> Launch:
        arm = context.resolved.arm
        # Without a title, it pays a model to think of one.
        argv = [*context.resolved.program, "run", "--format", "json", "--auto", "--title", "trial"]
        if arm.effort:
            argv += ["--variant", arm.effort]
        if session_id:
            argv += ["--session", session_id]
        return Launch([*argv, *arm.args], {f"OPENCODE_DISABLE_{name}": "1" for name in _TURNED_OFF}, stdin=prompt)

    def offer(self, first_request: Json, servers: Sequence[str]) -> OfferedTreatments:
        return OfferedTreatments.with_skill_tool(first_request, "skill", servers, _prefix)

    def read_turn(self, events: Iterator[Json], offer: OfferedTreatments, log: ClientLog) -> str:
        said: list[str] = []
        for event in events:
            part = as_dict(event.get("part"))
            match event.get("type"):
                case "step_start":
                    said.clear()
                case "text":
                    said.append(as_str(part.get("text")) or "")
                case "tool_use":
                    tool, state = str(part.get("tool")), as_dict(part.get("state"))
                    treatments = offer.treatments_behind(tool, as_dict(state.get("input")))
                    log.uses.update(treatments)
                    if _DENIAL.match(str(state.get("error"))):
                        log.denied_tools.add(tool)
                        log.denied_treatments.update(treatments)
        return "\n".join(said)


def _server(server: Json) -> Json:
    if "url" in server:
        return {"type": "remote", "oauth": False} | server
    return {"type": "local", "command": [server["command"], *server["args"]], "environment": server["env"]}


def _prefix(server: str) -> str:
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', server)}_"


def _provider(context: LaunchContext) -> tuple[str, Json]:
    """Return the name and settings of the provider for the model's maker, which keeps that API's caching and tuning."""
    arm = context.resolved.arm
    thinking: Json = {"reasoningEffort": arm.effort}
    name, url = "openai", openai_url(context.meter_url, context.session)
    match maker_of(arm.model):
        case "anthropic":
            name, url, thinking = "anthropic", f"{context.meter_url}/v1", {"effort": arm.effort}
        case "gemini":
            name, url = "google", f"{context.meter_url}/v1beta"
            thinking = {"thinkingConfig": {"thinkingLevel": arm.effort}}
        case None:
            name = "openai-compatible"
    return name, {
        "npm": f"@ai-sdk/{name}",
        "options": {"baseURL": url, "apiKey": "{env:PAIRCOST_METER_KEY}"},
        # The client ignores a variant that it does not know for this model.
        "models": {arm.model: {"variants": {arm.effort: thinking} if arm.effort else {}}},
    }
