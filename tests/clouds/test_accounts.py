"""Where a cloud's calls go and with which credentials, with a scripted agent."""

import sys
from typing import get_args

import pytest
from support.cloud import SECRET
from support.upstream import message

from paircost.meter.clouds import CLOUDS
from paircost.meter.clouds.base import CredentialsError
from paircost.meter.routes import check_cloud, cloud_route
from paircost.plan.schema import Arm

PATHS = {
    "bedrock": "/model/test-model/invoke",
    "vertex": "/projects/any/locations/global/publishers/anthropic/models/test-model:rawPredict",
    "foundry": "/v1/messages",
}


def use(project, cloud, provider, calls=2):
    project.agent(f"for _ in range({calls}): print(call({PATHS[provider]!r}, anthropic_version='1'))\nsolve()")
    project.both_arms(provider=provider, region="us-east-1", key_env=None)
    project.plan(design={"pairs": 1})
    cloud.answer = lambda _seen: message()
    cloud.sign_in(provider)


def everything_kept(project):
    return b"".join(file.read_bytes() for file in project.results.rglob("*") if file.is_file()).decode("latin-1")


@pytest.mark.parametrize("provider", PATHS)
def test_credentials_that_expire_early_are_replaced_unseen(project, cloud, provider):
    use(project, cloud, provider)
    cloud.calls_per_token = 1
    project.run()
    assert (len(cloud.accepted), len(cloud.refused)) == (4, 2)
    assert [(trial["valid"], trial["cost_usd"]) for trial in project.trials()] == [(True, 0.006)] * 2
    assert {call.status for each in project.recording().trials for call in each.calls} == {200}


def test_a_renewal_that_fails_once_is_waited_out(project, cloud):
    use(project, cloud, "vertex")
    cloud.lifetime_s, cloud.token_faults = 20, [True, False, False]
    project.run()
    assert cloud.token_faults == [] and len(cloud.accepted) == 4
    assert [(trial["valid"], trial["cost_usd"]) for trial in project.trials()] == [(True, 0.006)] * 2


def test_refused_credentials_stop_the_run_and_are_not_quoted(project, cloud):
    use(project, cloud, "bedrock", calls=1)
    cloud.calls_per_token = 0
    said = project.run(status=2).stderr
    assert "The credentials for bedrock were refused" in said
    assert "The token is expired" in everything_kept(project)
    assert not any(secret in said + everything_kept(project) for secret in (SECRET, "AKID", *cloud.issued))


def test_a_sign_in_that_fails_is_found_before_any_trial(project, cloud):
    use(project, cloud, "foundry")
    project.env["AZURE_CLIENT_SECRET"] = "another-made-up-secret"
    said = " ".join(project.run(status=2).stderr.split())
    assert "arms.plain.provider: No working credentials for foundry" in said and "The secret is wrong" in said
    assert not project.results.exists()


@pytest.mark.parametrize(
    ("name", "client", "model", "region", "variables", "address"),
    [
        ("bedrock", "claude-code", "m", "eu-west-1", {}, "bedrock-runtime.eu-west-1.amazonaws.com"),
        (
            "bedrock",
            "codex",
            "openai.m",
            None,
            {"AWS_REGION": "us-east-2"},
            "bedrock-mantle.us-east-2.api.aws/openai/v1",
        ),
        ("bedrock", "codex", "us.openai.m", "us-east-2", {}, "bedrock-runtime.us-east-2.amazonaws.com/openai/v1"),
        ("mantle", "claude-code", "m", "us-east-1", {}, "bedrock-mantle.us-east-1.api.aws/anthropic"),
        ("vertex", "claude-code", "m", None, {}, "aiplatform.googleapis.com/v1"),
        ("vertex", "claude-code", "m", "eu", {}, "aiplatform.eu.rep.googleapis.com/v1"),
        ("vertex", "claude-code", "m", "us-east5", {}, "us-east5-aiplatform.googleapis.com/v1"),
        ("foundry", "claude-code", "m", None, {"ANTHROPIC_FOUNDRY_RESOURCE": "r"}, "r.services.ai.azure.com/anthropic"),
        (
            "azure",
            "codex",
            "m",
            None,
            {"AZURE_OPENAI_ENDPOINT": "https://r.openai.azure.com/"},
            "r.openai.azure.com/openai/v1",
        ),
    ],
)
def test_each_cloud_has_its_own_address(name, client, model, region, variables, address):
    cloud = CLOUDS[name](variables, client, model, region)
    assert cloud_route(cloud, None, None).upstream == f"https://{address}"
    assert cloud_route(cloud, f"https://{address}", None).signs


@pytest.mark.parametrize("name", CLOUDS)
@pytest.mark.parametrize(
    "host", ["gateway.example.com", "bedrock-runtime.s3.amazonaws.com", "r.openai.azure.com.example"]
)
def test_credentials_do_not_go_to_another_host(name, host):
    kind = CLOUDS[name]
    route = cloud_route(kind(dict.fromkeys(kind.key_variables, SECRET), "command", "m", None), f"https://{host}", None)
    assert route.key is None and not route.signs
    with pytest.raises(CredentialsError, match="key_env"):
        check_cloud(route)


def test_a_missing_library_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore.session", None)
    with pytest.raises(CredentialsError, match=r"Set AWS_BEARER_TOKEN_BEDROCK, or install .*\[aws\]"):
        check_cloud(cloud_route(CLOUDS["bedrock"]({}, "command", "m", "us-east-1"), None, None))


def test_a_plan_can_name_each_cloud():
    assert set(get_args(get_args(Arm.model_fields["provider"].annotation)[0])) == set(CLOUDS)


@pytest.mark.parametrize(
    ("arm", "said"),
    [
        ({"env": {"CLAUDE_CODE_USE_MANTLE": "1"}}, "CLAUDE_CODE_USE_MANTLE"),
        ({"region": "us-east-1"}, "`region` needs a `provider`"),
        ({"provider": "bedrock", "upstream": None}, "Give a `region`"),
        ({"provider": "vertex", "agent": "shell", "command": None}, "and not shell"),
    ],
)
def test_an_arm_that_cannot_work_is_refused(project, cloud, arm, said):
    project.plan(arms={"new": arm})
    assert said in " ".join(project.run(status=2).stderr.split())
