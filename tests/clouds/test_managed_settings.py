"""A machine whose organisation has given Claude Code an address or a cloud."""

import json
import os

import pytest

from paircost.agents import claude_variables
from paircost.errors import BadInputError
from paircost.plan.schema import Arm
from paircost.runner.cloud_modes import Destination, cloud_routes
from paircost.runner.preflight.clouds import refuse_managed_routes


@pytest.fixture
def manage(tmp_path, monkeypatch):
    def write(name, **variables):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps({"env": variables}))

    monkeypatch.setattr(claude_variables, "MANAGED_FOLDER", tmp_path)
    monkeypatch.setattr("os.environ", {"CLAUDE_CONFIG_DIR": str(tmp_path)})
    monkeypatch.chdir(tmp_path)
    return write


def arm(provider=None):
    return Arm(agent="claude-code", model="claude-opus-5-5", provider=provider)


def test_an_address_is_refused(manage):
    manage("managed-settings.d/10-gateway.json", ANTHROPIC_BASE_URL="http://127.0.0.1:1")
    with pytest.raises(BadInputError, match=r"10-gateway\.json sets ANTHROPIC_BASE_URL"):
        refuse_managed_routes("plain", arm())
    with pytest.raises(BadInputError, match="sets ANTHROPIC_BASE_URL"):
        cloud_routes(["claude"], Destination(None, None, None, None))


def test_a_cloud_must_be_the_arms_and_is_found_by_the_meter(manage):
    manage("managed-settings.json", CLAUDE_CODE_USE_BEDROCK="1", CLAUDE_CODE_USE_VERTEX="0", AWS_REGION="eu-west-1")
    refuse_managed_routes("plain", arm("bedrock"))
    for provider in (None, "vertex"):
        with pytest.raises(BadInputError, match="set CLAUDE_CODE_USE_BEDROCK"):
            refuse_managed_routes("plain", arm(provider))
    os.environ["AWS_BEARER_TOKEN_BEDROCK"] = "made-up-key-1"
    routes = cloud_routes(["claude"], Destination(None, None, None, None))
    assert routes["/bedrock"].upstream == "https://bedrock-runtime.eu-west-1.amazonaws.com"
