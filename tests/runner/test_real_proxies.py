"""Headroom and LiteLLM as their authors ship them, between the real Claude Code and a scripted provider."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from support.project import CLIENTS, need, need_client

from paircost.rehearsal.script import Script, ToolCall

pytestmark = pytest.mark.heavy
OPUS, SONNET = "claude-opus-4-6", "claude-sonnet-4-6"
# USD for a million tokens: input, cache write, cache read, output.
LIST_PRICES = {OPUS: (5, 6.25, 0.5, 25), SONNET: (3, 3.75, 0.3, 15)}
LITELLM = (
    "LITELLM_LOCAL_MODEL_COST_MAP=True LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS=True "
    "litellm --config litellm.yaml --telemetry False --host 127.0.0.1 --port $PAIRCOST_PROXY_PORT"
)
ROUTING = f"""\
model_list:
  - model_name: {OPUS}
    litellm_params:
      model: anthropic/{SONNET}
      api_base: os.environ/PAIRCOST_METER_URL
      api_key: os.environ/PAIRCOST_METER_KEY
"""
LONG_LOG = "seq 400 | sed 's/.*/2026-01-01 10:00:00 INFO worker finished job &/'; echo ERROR failed"


def installation_of(program):
    found = shutil.which(CLIENTS.parents[1] / program / "bin" / program) or program
    need(found, "`make proxies` installs the pinned version")
    return Path(shutil.which(found)).resolve().parents[1]


def headroom(upstream="$PAIRCOST_METER_URL"):
    """It would download its tokenizer's files, which one of its own dependencies ships."""
    (files,) = installation_of("headroom").glob("lib/*/site-packages/litellm/litellm_core_utils/tokenizers")
    offline = f"HEADROOM_OFFLINE=1 ORT_DISABLE_TELEMETRY=1 TIKTOKEN_CACHE_DIR={shlex.quote(str(files))}"
    return f"{offline} headroom proxy --port $PAIRCOST_PROXY_PORT --anthropic-api-url {upstream}"


def asking_for_originals(script, request):
    """Return the script of a model that wants back what Headroom took out of its first tool result."""
    if found := re.search(r"Retrieve more: hash=(\w+)", json.dumps(request["messages"])):
        return Script((script.steps[0], ToolCall("headroom_retrieve", {"hash": found[1]}), *script.steps[1:]))
    return script


def behind(project, program, command):
    """Put the arm `new` behind a real proxy. Return the provider's own list of what each call cost."""
    need_client("claude")
    project.env["PATH"] += f":{installation_of(program)}/bin"
    project.use_client("claude-code", OPUS)
    project.plan(
        design={"pairs": 1, "sandbox": "auto"},
        limits={"cap_usd": 50, "trial_timeout_s": 200},
        arms={"new": {"proxy": {"command": command, "ready_timeout_s": 200}, "env": {"CLAUDE_CODE_MAX_RETRIES": "0"}}},
    )
    project.upstream.default = Script((f"touch done.txt; {LONG_LOG}",))
    bills, turn = [], project.upstream.turn

    def billed_turn(dialect, model, request, script):
        played = turn(dialect, model, request, asking_for_originals(script, request))
        counts = (played.tokens.input, played.tokens.cache_write_5m, played.tokens.cache_read, played.tokens.output)
        bills.append(sum(count * price for count, price in zip(counts, LIST_PRICES[model], strict=True)) / 1e6)
        return played

    project.upstream.turn = billed_turn
    return bills


def run_and_compare_with(bills, project):
    project.run()
    first, second = sorted(project.trials(), key=lambda trial: trial["position"])
    assert first["cost_usd"] == pytest.approx(sum(bills[: first["turns"]]), abs=1e-9)
    assert second["cost_usd"] == pytest.approx(sum(bills[first["turns"] :]), abs=1e-9)
    assert first["success"] and second["success"]
    return sorted((first, second), key=lambda trial: trial["arm"] == "new")


def assert_is_caught(project, *causes):
    said = " ".join(project.run(status=3).stderr.split())
    assert all(cause in said for cause in causes), said
    assert project.reasons() == ["arm_unresolved"]


def test_headrooms_third_call_is_billed(project):
    plain, new = run_and_compare_with(behind(project, "headroom", headroom()), project)
    assert (plain["turns"], new["turns"]) == (2, 3)
    assert new["cost_usd"] > max(plain["cost_usd"], new["client_cost_usd"])


def test_headroom_is_caught_when_it_goes_past_the_meter(project):
    behind(project, "headroom", headroom(project.upstream.url) + " --retry-max-attempts 1")
    assert_is_caught(project, "passed no model call to $PAIRCOST_METER_URL")


def test_litellms_choice_of_model_is_billed(project):
    project.write("litellm.yaml", ROUTING)
    plain, new = run_and_compare_with(behind(project, "litellm", LITELLM), project)
    assert new["cost_usd"] / plain["cost_usd"] == pytest.approx(0.6, abs=0.01)


def test_litellm_is_caught_when_it_drops_the_trials_key(project):
    project.write("litellm.yaml", ROUTING.replace("os.environ/PAIRCOST_METER_KEY", "made-up"))
    behind(project, "litellm", LITELLM)
    assert_is_caught(project, "passed no model call to $PAIRCOST_METER_URL", "belongs to no running trial")
