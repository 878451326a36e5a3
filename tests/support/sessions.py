"""Real clients' sessions under `paircost meter`, through a subagent, a resume, a fork and a compaction."""

import json
import sys

from paircost.rehearsal.script import Script, ToolCall
from support.mcp import mcp_server

_CODEX_CONFIG = """\
model = "gpt-5.5"
model_provider = "metered"
approval_policy = "never"
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false
analytics = { enabled = false }
features = { plugins = false }
"""
_CODEX = """exec codex -c "model_providers.metered={name='metered', base_url='$OPENAI_BASE_URL', \
env_key='OPENAI_API_KEY', wire_api='responses', supports_websockets=false}" exec --json --skip-git-repo-check "$@" \
</dev/null"""


class MeteredClient:
    """Runs a client in the project's folder and home, and adds up what the meter saw."""

    def __init__(self, project):
        self.project, self.usd, self.calls = project, 0, 0
        project.upstream.answer = self._answer
        self._turns = []

    async def _answer(self, request, seen):
        """Give each call the next of the turn's steps, whatever the conversation holds already."""
        if seen.method != "POST":
            return None
        step = self._turns.pop(0) if self._turns and "count_tokens" not in seen.path else None
        return await self.project.upstream.play(request, Script((step,) * 50 if step else (), "A summary. " * 30))

    def run(self, command, steps=()):
        self._turns = list(steps)
        calls = self.project.root / "calls.json"
        meter = ["meter", "--upstream", self.project.upstream.url, "--key-env", "TEST_KEY", "--json", calls, "--"]
        done = self.project.cli(*meter, *command)
        metered = json.loads(calls.read_text())
        calls.unlink()
        self.usd += metered["cost_usd"]
        self.calls += sum(bool(call["cost_usd"]) for call in metered["calls"])
        return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]


def claude_sessions(project):
    client = MeteredClient(project)
    project.env |= {"IS_SANDBOX": "1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "ENABLE_TOOL_SEARCH": "false"}
    project.write("CLAUDE.md", "Keep answers short.\n" * 200)
    project.write("server.py", mcp_server("'found'"))
    project.write("mcp.json", json.dumps({"mcpServers": {"idle": {"command": sys.executable, "args": ["server.py"]}}}))
    claude = ["claude", "--mcp-config", "mcp.json", "--model", "claude-sonnet-4-6", "--output-format", "json"]
    claude += ["--permission-mode", "bypassPermissions", "-p"]
    task = {"description": "Look", "prompt": "Look around.", "subagent_type": "general-purpose"}
    delegate = ToolCall("Agent", task | {"run_in_background": False})
    session = client.run([*claude, "Start."], ["seq 3000", delegate, "ls"])[-1]["session_id"]
    client.run([*claude, "Go on.", "--resume", session], [ToolCall("Read", {"file_path": f"{project.path}/plan.toml"})])
    client.run([*claude, "Try this.", "--resume", session, "--fork-session"], ["seq 10"])
    client.run([*claude, "/compact", "--resume", session])
    client.run([*claude, "Finish.", "--resume", session], ["seq 20"])
    return client


def codex_sessions(project):
    client = MeteredClient(project)
    project.write("AGENTS.md", "Keep answers short.\n" * 200)
    (project.root / "home/.codex").mkdir()
    (project.root / "home/.codex/config.toml").write_text(_CODEX_CONFIG)
    codex = ["sh", "-c", _CODEX, "codex"]
    session = client.run([*codex, "Start."], ["seq 3000"])[0]["thread_id"]
    delegate = ToolCall("multi_agent_v1.spawn_agent", {"message": "Look around.", "fork_context": True})
    client.run([*codex, "resume", session, "Go on."], [delegate, "sleep 1", "sleep 1"])
    client.run([*codex, "fork", session, "Try this."], ["seq 10"])
    client.run([*codex, "-c", "model_auto_compact_token_limit=1000", "resume", session, "Finish."])
    return client
