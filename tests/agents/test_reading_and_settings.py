"""What needs no launch: reading each client's output and first request, and writing its settings."""

import json
import tempfile
import tomllib
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paircost.agents import AGENTS
from paircost.agents.base import LaunchContext, ResolvedArm
from paircost.agents.reserved import is_reserved
from paircost.errors import BadInputError
from paircost.meter.routes import Route
from paircost.meter.session import TrialSession
from paircost.plan.agent_names import AgentName
from paircost.plan.schema import Arm, McpServer
from paircost.usage.base import DEFAULT_UPSTREAMS

each_client = pytest.mark.parametrize("name", ["codex", "gemini", "opencode"])
LISTING = (
    "<skill>\n<name>built-in</name>\n<description>x</description>\n<location>&lt;built-in&gt;</location>\n</skill>\n"
    "<skill>\n<name>tidy-up</name>\n<description>a <b>\nc</description>\n<location>/h/skills/tidy/SKILL.md</location>"
)


def setting_for(name, home, servers=None, upstream="http://127.0.0.1:1", **arm):
    equipment = ResolvedArm(Arm(agent=name, **{"model": "m"} | arm), [name], mcp_servers=servers or {})
    line = TrialSession("trial", dict.fromkeys(DEFAULT_UPSTREAMS, Route(upstream)))
    return LaunchContext(equipment, home / "work", home, "http://127.0.0.1:2", line)


def read(name, folder, *turns, first_request=None, servers=()):
    setting = setting_for(name, folder, dict.fromkeys(servers, McpServer(command="server")))
    setting.session.starting_parts = first_request
    outputs = [folder / f"{number}.txt" for number in range(len(turns))]
    for output, events in zip(outputs, turns, strict=True):
        output.write_text("".join(f"{json.dumps(event)}\n" for event in events) + '{"type": "cut in mid-li')
    return AGENTS[name].read(setting, outputs)


def codex_item(kind, **fields):
    return {"type": "item.completed", "item": {"type": kind, **fields}}


def gemini_text(content, role="assistant"):
    return {"type": "message", "role": role, "content": content}


def opencode_text(text):
    return [{"type": "step_start"}, {"type": "text", "part": {"text": text}}]


@pytest.mark.parametrize(
    ("name", "events"),
    [
        ("codex", [codex_item("agent_message", text=text) for text in ("Looking.", "23")]),
        ("gemini", [gemini_text("Looking."), {"type": "tool_use"}, gemini_text("?", "user"), *map(gemini_text, "23")]),
        ("opencode", [*opencode_text("Looking."), *opencode_text("23")]),
    ],
)
def test_the_answer_is_the_last_message_of_the_last_prompt(name, events, tmp_path):
    assert read(name, tmp_path, events, events).answer == "23"
    assert read(name, tmp_path, events, []).answer == ""


@pytest.mark.parametrize(
    ("name", "tool", "events"),
    [
        (
            "gemini",
            "mcp_docs_find",
            [
                {"type": "tool_use", "tool_name": "mcp_docs_find", "tool_id": "1"},
                {"type": "tool_use", "tool_name": "glob", "tool_id": "2"},
                {"type": "tool_result", "tool_id": "1", "error": {"type": "policy_violation"}},
                {"type": "tool_result", "tool_id": "2", "error": {"type": "invalid_tool_params"}},
            ],
        ),
        (
            "opencode",
            "docs_find",
            [
                {"type": "tool_use", "part": {"tool": tool, "state": {"error": error}}}
                for tool, error in (("docs_find", "The user has specified a rule which prevents it"), ("read", "No."))
            ],
        ),
    ],
)
def test_a_denied_tool_is_told_from_one_that_failed(name, tool, events, tmp_path):
    log = read(name, tmp_path, events, first_request={"tools": [{"name": tool}]}, servers=["docs"])
    assert (log.denied_tools, log.denied_treatments) == ({tool}, {"mcp:docs"})


@pytest.mark.parametrize(
    ("name", "first_request"),
    [
        ("codex", {"system": "Deferred tool namespaces:\n- mcp__docs_v2\n- goals"}),
        ("codex", {"tools": [{"type": "namespace", "name": "mcp__docs_v2", "tools": [{"name": "find"}]}]}),
        ("gemini", {"tools": [{"functionDeclarations": [{"name": "mcp_docs_v2_find"}]}]}),
        ("opencode", {"tools": [{"function": {"name": "docs_v2_find"}}]}),
    ],
)
def test_one_servers_tools_do_not_prove_another_with_a_like_name(name, first_request, tmp_path):
    assert read(name, tmp_path, [], first_request=first_request, servers=["docs", "docs_v2"]).loaded == {"mcp:docs_v2"}


@pytest.mark.parametrize(("name", "tool"), [("gemini", "activate_skill"), ("opencode", "skill")])
def test_a_skill_is_loaded_only_if_it_is_listed_and_can_be_called(name, tool, tmp_path):
    tools = [{"name": tool}]
    requests = [{"system": LISTING, "tools": tools}, {"system": LISTING}, {"context": LISTING, "tools": tools}]
    assert [read(name, tmp_path, [], first_request=each).loaded for each in requests] == [{"skill:tidy"}, set(), set()]


fields = st.sampled_from(
    "type item part state text error tool tool_id tool_name tools name function input parameters role content command "  # noqa: SIM905
    "status thread_id session_id sessionID system".split()
)
kinds = st.sampled_from(["item.completed", "command_execution", "message", "assistant", "tool_use", "tool_result"])
values = st.recursive(
    st.none() | st.integers() | kinds, lambda inner: st.lists(inner) | st.dictionaries(fields, inner), max_leaves=6
)
events = st.builds(lambda kind, rest: {"type": kind} | rest, kinds, st.dictionaries(fields, values, max_size=4))


@each_client
@settings(max_examples=40)
@given(st.lists(events, max_size=3), events)
def test_output_of_any_shape_is_read_and_proves_nothing(name, printed, first_request):
    with tempfile.TemporaryDirectory() as folder:
        log = read(name, Path(folder), printed, first_request=first_request, servers=["docs"])
    assert isinstance(log.answer, str) and log.loaded == set() and log.cost_usd is None


@given(st.lists(st.text()), st.text())
def test_a_servers_arguments_stay_text_in_codexs_settings(arguments, value):
    server = McpServer.model_construct(command="server", args=arguments, env={"NAME": value})
    with tempfile.TemporaryDirectory() as home:
        AGENTS["codex"].prepare(setting_for("codex", Path(home), {"a.b": server}))
        written = tomllib.loads(Path(home, ".codex/config.toml").read_bytes().decode())
    assert written["mcp_servers"] == {"a.b": server.model_dump(include={"command", "args", "env"}) | {"required": True}}


@pytest.mark.parametrize(("upstream", "path"), [("http://127.0.0.1:1", "/v1"), ("http://127.0.0.1:1/api/v1", "")])
def test_codex_names_the_apis_version_once(upstream, path, tmp_path):
    AGENTS["codex"].prepare(setting_for("codex", tmp_path, upstream=upstream))
    written = tomllib.loads((tmp_path / ".codex/config.toml").read_text())
    assert written["model_providers"]["paircost"]["base_url"] == f"http://127.0.0.1:2{path}"


@each_client
def test_extra_arguments_reach_every_turn(name, tmp_path):
    setting = setting_for(name, tmp_path, args=["--extra"])
    assert all("--extra" in AGENTS[name].launch(setting, "Go.", session).argv for session in (None, "session"))


@each_client
@pytest.mark.parametrize("model", ["gemini-2.5-pro", "gpt-4.1"])
def test_an_effort_is_refused_for_a_model_that_has_none(name, model):
    with pytest.raises(BadInputError, match="has no effort levels"):
        AGENTS[name].check(Arm(agent=name, model=model, effort="low"))


def test_opencode_is_refused_without_ripgrep(tmp_path):
    with pytest.raises(BadInputError, match="Install ripgrep"):
        AGENTS["opencode"].check(Arm(agent="opencode", model="m", env={"PATH": str(tmp_path)}))


@each_client
@pytest.mark.parametrize(("key", "value"), [("cache_ttl", "1h"), ("plugins", ["repo"])])
def test_a_key_that_a_client_would_ignore_is_refused(project, name, key, value):
    project.plan(arms={"new": {"agent": name, "command": None, key: value}})
    assert f"does not take `{key}`" in " ".join(project.run(status=2).stderr.split())


def test_an_arm_cannot_move_a_clients_home_but_can_add_settings():
    assert all(map(is_reserved, ("CODEX_HOME", "GEMINI_CLI_HOME", "XDG_CONFIG_HOME", "GOOGLE_GENAI_USE_VERTEXAI")))
    assert not is_reserved("OPENCODE_CONFIG_CONTENT")


def test_every_name_that_a_plan_may_give_has_an_agent():
    assert set(get_args(AgentName)) == set(AGENTS)
