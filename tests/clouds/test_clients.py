"""The real clients, each in its own cloud mode, against a cloud that checks every signature and token."""

import re

import pytest
from cluster.dask_cluster import DaskCluster
from grind.helpers import grind
from support.cloud import NO_METADATA, PROJECT, SECRET
from support.project import need_client

from paircost.plan.questions import USUAL_MODELS
from paircost.rehearsal.script import Script

OPUS = {"input": 4, "output": 20, "cache_read": 0.2, "cache_write_5m": 5}
GPT = {"input": 5, "output": 30, "cache_read": 0.5}
# The arm, the path and the signature's scope that the cloud must see, and the maker's rates with the cloud's factor.
MODES = {
    "claude-bedrock": (
        ("claude-code", "bedrock", "eu-west-1", "eu.anthropic.claude-opus-5-5"),
        ("/model/eu.anthropic.claude-opus-5-5/invoke-with-response-stream", "eu-west-1/bedrock"),
        (OPUS, 1.1),
    ),
    "claude-mantle": (
        ("claude-code", "mantle", "us-east-1", "anthropic.claude-opus-5-5"),
        ("/anthropic/v1/messages", "us-east-1/bedrock-mantle"),
        (OPUS, 1.1),
    ),
    "claude-vertex": (
        ("claude-code", "vertex", "us-east5", "claude-opus-5-5"),
        (f"/v1/projects/{PROJECT}/locations/us-east5/publishers/anthropic/models/claude-opus-5-5:streamRawPredict", ""),
        (OPUS, 1.1),
    ),
    "claude-foundry": (("claude-code", "foundry", None, "claude-opus-5-5"), ("/anthropic/v1/messages", ""), (OPUS, 1)),
    "codex-azure": (("codex", "azure", "eu", "gpt-5.5"), ("/openai/v1/responses", ""), (GPT, 1.1)),
    "codex-mantle": (
        ("codex", "bedrock", "us-east-2", "openai.gpt-5.5"),
        ("/openai/v1/responses", "us-east-2/bedrock-mantle"),
        (GPT, 1.1),
    ),
    "codex-runtime": (
        ("codex", "bedrock", "us-west-2", "global.openai.gpt-6.3-astra"),
        ("/openai/v1/responses", "us-west-2/bedrock"),
        ({"input": 8, "output": 40, "cache_read": 0.4}, 1),
    ),
}


def use(project, cloud, mode, **changes):
    agent, provider, region, model = MODES[mode][0]
    need_client(agent.removesuffix("-code"))
    arm = {"agent": agent, "model": model, "provider": provider, "region": region}
    project.both_arms(**arm, command=None, env=None, key_env=None, **changes)
    project.plan(design={"pairs": 1}, limits={"cap_usd": 50}, prices=None)
    project.upstream.default = Script(("env; touch done.txt",))
    cloud.sign_in(provider)


@pytest.mark.heavy
@pytest.mark.parametrize("mode", MODES)
def test_a_run_is_signed_renewed_and_priced(project, cloud, mode):
    use(project, cloud, mode)
    _arm, (path, scope), (rates, factor) = MODES[mode]
    cloud.lifetime_s = 20  # which each library takes as due for renewal
    project.run()

    assert cloud.refused == []
    assert {seen.path.partition("?")[0] for _token, seen in cloud.accepted} == {path}
    assert all(scope in seen.headers["Authorization"] for _token, seen in cloud.accepted)
    assert len({token for token, _seen in cloud.accepted}) > 2  # so some arm's token was renewed
    for trial in project.trials():
        assert trial["valid"] and trial["success"]
        listed = sum(trial[name] * rate for name, rate in rates.items()) / 1e6
        assert trial["cost_usd"] == pytest.approx(listed * factor) and listed > 0
        assert "Model: Done." in project.cli("show", project.results, trial["trial"]).stdout
    # The agent printed its environment, which went to the model and into the record.
    sent = b"".join(seen.body for _token, seen in cloud.accepted)
    kept = b"".join(file.read_bytes() for file in project.results.rglob("*") if file.is_file())
    assert b"PAIRCOST_METER_URL=" in sent
    assert not re.search(f"{SECRET}|made-up-token|account.json|{PROJECT}".encode(), sent + kept)


def pytest_generate_tests(metafunc):
    if "any_mode" in metafunc.fixturenames:
        metafunc.parametrize("any_mode", MODES if metafunc.config.getoption("soak") else ["claude-vertex"])


@pytest.mark.heavy
def test_a_rehearsal_needs_no_credentials_and_a_grind_signs(project, cloud, any_mode):
    use(project, cloud, any_mode)
    project.plan(design={"sandbox": "auto"}, workloads={"fix": {"solution": "touch done.txt"}})
    signed_in, project.env = project.env, {name: project.env[name] for name in ("PATH", "TMPDIR", *NO_METADATA)}
    project.env["HOME"] = project.env["TMPDIR"]
    project.run("--rehearse", "--out", "rehearsed")
    assert all(trial["valid"] and trial["success"] for trial in project.trials("rehearsed"))
    assert project.upstream.seen == []

    project.env = signed_in
    project.write("pool.csv", "task\na\n")
    project.plan(workloads={"fix": {"tasks": "pool.csv"}})
    project.write("ladder.toml", 'rungs = [{ arm = "new" }]')
    project.upstream.default = Script((f"cat {project.root}/account.json ~/.aws/config; touch done.txt",))
    assert len(grind(project, "--ladder", "ladder.toml")["banked"]) == 1
    assert len(cloud.accepted) == 2 and cloud.refused == []
    assert not re.search(b"PRIVATE KEY|credential_process", cloud.accepted[-1][1].body)


@pytest.mark.heavy
def test_on_a_cluster_only_the_worker_signs_in(project, cloud, any_mode, tmp_path_factory):
    before = dict(project.env)
    use(project, cloud, any_mode)
    credentials, project.env = project.env, before
    home = project.root / "worker-home"
    (project.root / "home").rename(home)
    (project.root / "home").mkdir()
    with DaskCluster(tmp_path_factory.mktemp("unseen")) as cluster:
        cluster.add_workers(1, **credentials | {"HOME": str(home)})
        project.run("--cluster", cluster.address)
        assert len(cloud.accepted) == 4 and cloud.refused == []
        project.plan(workloads={"fix": {"solution": "touch done.txt"}}, name="again")
        project.run("--cluster", cluster.address, "--rehearse", "--out", "rehearsed")
    assert all(trial["valid"] and trial["success"] for trial in project.trials() + project.trials("rehearsed"))


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("agent", "models", "providers"),
    [
        ("claude-code", ("claude-sonnet-4-6[1m]", "opusplan"), (None, None)),
        ("claude-code", ("claude-opus-5-5", "haiku"), ("bedrock", "vertex")),
        ("gemini", ("gemini-3.1-pro-preview", USUAL_MODELS["gemini"]), (None, None)),
    ],
)
def test_a_model_may_have_the_name_that_its_client_knows(project, agent, models, providers):
    need_client(agent.removesuffix("-code"))
    project.use_client(agent, None)
    arms = {
        arm: {"model": model, "provider": at}
        for arm, model, at in zip(("plain", "new"), models, providers, strict=True)
    }
    project.plan(
        arms=arms, design={"pairs": 1}, limits={"cap_usd": 50}, workloads={"fix": {"solution": "touch done.txt"}}
    )
    project.run("--rehearse", "--out", project.results)
    assert all(trial["valid"] and trial["success"] and trial["cost_usd"] > 0 for trial in project.trials())
    assert "other_models" not in str(project.report()["findings"])
