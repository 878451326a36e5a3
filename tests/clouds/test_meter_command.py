"""`paircost meter` with a client that its user has set to a cloud."""

import json
import sys

import pytest
from aiohttp import web
from support.cloud import SECRET
from support.project import need_client

CLAUDE = ["claude", "-p", "Hello", "--model"]
CODEX = ["codex", "exec", "--skip-git-repo-check", "-c", "features.plugins=false", "Hello"]
CONVERSE = """\
import os, sys
from botocore.session import Session
assert not any(sys.argv[1] in value for value in os.environ.values())
client = Session().create_client("bedrock-runtime", region_name="us-east-1")
client.converse(modelId="us.amazon.nova-pro-v1:0", messages=[{"role": "user", "content": [{"text": "Hi"}]}])
"""


def metered(project, *arguments, status=0):
    ran = project.cli("meter", "--cap", 50, "--json", "calls.json", *arguments, status=status)
    return json.loads((project.path / "calls.json").read_text())["calls"] if status == 0 else ran.stderr


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("provider", "model", "variables"),
    [
        ("bedrock", "us.anthropic.claude-opus-5-5", {"ANTHROPIC_BEDROCK_BASE_URL": "{}", "AWS_REGION": "us-east-1"}),
        ("vertex", "claude-opus-5-5", {"ANTHROPIC_VERTEX_BASE_URL": "{}/v1"}),
        ("foundry", "claude-opus-5-5", {"ANTHROPIC_FOUNDRY_BASE_URL": "{}/anthropic"}),
    ],
)
def test_claude_code_stays_in_the_mode_of_its_settings(project, cloud, provider, model, variables):
    need_client("claude")
    cloud.sign_in(provider)
    project.env |= {name: value.format(cloud.url) for name, value in variables.items()}
    settings = {f"CLAUDE_CODE_USE_{provider.upper()}": "1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    project.write("../home/.claude/settings.json", json.dumps({"env": settings}))
    calls = metered(project, "--", *CLAUDE, model)
    assert cloud.refused == [] and len(calls) == len(cloud.accepted) > 0
    assert all(call["cost_usd"] > 0 for call in calls)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("provider", "model", "table"),
    [
        ("amazon-bedrock", "openai.gpt-5.5", 'aws.region = "us-east-2"'),
        ("azure", "gpt-5.5", 'name = "Azure"\nenv_key = "MY_AZURE_KEY"'),
    ],
)
def test_codex_stays_on_the_provider_of_its_configuration(project, cloud, provider, model, table):
    need_client("codex")
    cloud.sign_in("bedrock")
    cloud.issued.append(key := "made-up-resource-key-41")
    project.env["MY_AZURE_KEY"] = key
    table = f'[model_providers.{provider}]\nbase_url = "{cloud.url}/openai/v1"\n{table}\n'
    project.write("../home/.codex/config.toml", f'model = "{model}"\nmodel_provider = "{provider}"\n{table}')
    (call,) = metered(project, "--", *CODEX)
    assert cloud.refused == [] and len(cloud.accepted) == 1 and call["cost_usd"] > 0


@pytest.mark.heavy
def test_codex_with_no_cloud_is_metered_too(project):
    need_client("codex")
    project.upstream.answer = None
    (call,) = metered(project, "--upstream", project.upstream.url, "--", *CODEX, "-m", "gpt-5.5")
    assert [seen.path for seen in project.upstream.calls] == ["/v1/responses"] and call["cost_usd"] > 0


def test_an_aws_sdk_is_metered_with_the_provider_and_refused_without(project, cloud):
    cloud.sign_in("bedrock")
    project.env["AWS_SESSION_TOKEN"] = SECRET
    usage = {"inputTokens": 1000, "outputTokens": 100}
    cloud.answer = lambda _seen: web.json_response({"stopReason": "end_turn", "usage": usage})
    options = ["--provider", "bedrock", "--region", "us-east-1", "--upstream", cloud.url]
    (call,) = metered(project, *options, "--", sys.executable, "-c", CONVERSE, SECRET)
    assert call["cost_usd"] == pytest.approx((1000 * 0.8 + 100 * 3.2) / 1e6)
    assert cloud.accepted[0][1].path == "/model/us.amazon.nova-pro-v1%3A0/converse"

    ran = project.start("meter", "--", sys.executable, "-c", CONVERSE, "no such value")
    assert "paircost meter --provider bedrock" in ran.communicate()[1]
    assert len(cloud.accepted) == 1


@pytest.mark.parametrize(
    ("variables", "file", "command", "said"),
    [
        ({"CLAUDE_CODE_USE_BEDROCK": "1"}, None, ["true"], "set AWS_REGION"),
        ({"CLAUDE_CODE_USE_MANTLE": "true", "AWS_REGION": "us-east-1"}, None, ["true"], "credentials for mantle"),
        ({"CLAUDE_CODE_USE_FOUNDRY": "1"}, None, ["true"], "set ANTHROPIC_FOUNDRY_RESOURCE"),
        ({"CLAUDE_CODE_USE_ANTHROPIC_AWS": "1"}, None, ["true"], "would pass the meter by"),
        ({}, (".claude/settings.json", '{"env": {"ANTHROPIC_BEDROCK_BASE_URL": "x"}}'), ["claude"], "would outrank"),
        ({}, ("../home/.codex/config.toml", 'model_provider = "mine"'), ["codex"], "with --upstream"),
    ],
)
def test_a_mode_that_cannot_be_metered_is_refused_before_the_command_starts(
    project, cloud, variables, file, command, said
):
    project.env |= variables
    if file:
        project.write(*file)
    assert said in " ".join(metered(project, "--", *command, status=2).split())


@pytest.mark.parametrize("option", [["--settings", "mine.json"], ['--settings={"env": {"ANTHROPIC_BASE_URL": "x"}}']])
def test_an_address_in_the_commands_own_settings_is_refused(project, option):
    project.write("mine.json", '{"env": {"ANTHROPIC_BASE_URL": "x"}}')
    assert "would outrank" in " ".join(metered(project, "--", "claude", *option, status=2).split())


def test_a_program_that_is_set_to_azure_cannot_pass_the_meter_by(project):
    project.env["AZURE_OPENAI_ENDPOINT"] = project.upstream.url
    call = "import os, urllib.request as u; u.urlopen(os.environ['AZURE_OPENAI_ENDPOINT'] + '/openai/responses', b'{}')"
    assert "401" in project.start("meter", "--", sys.executable, "-c", call).communicate()[1]
    assert not project.upstream.seen
