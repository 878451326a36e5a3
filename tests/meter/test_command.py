"""`paircost meter -- COMMAND`, as a user runs it."""

import json
import signal
import sys

import pytest
from support.project import AGENT_PRELUDE, RATES, REAL_KEY, toml, wait_for
from support.upstream import error, message


@pytest.fixture
def user(project):
    project.env |= {"ANTHROPIC_BASE_URL": project.upstream.url, "ANTHROPIC_API_KEY": project.env.pop("TEST_KEY")}
    project.env["PAIRCOST_MODEL"] = "test-model"
    project.write("prices.toml", f"prices.test-model = {toml(RATES)}")
    return project


def words(code, *options):
    options = ("--prices", "prices.toml", "--json", "calls.json", *options)
    return ["meter", *options, "--", sys.executable, "-IS", "-c", AGENT_PRELUDE + code]


def written(user):
    return json.loads((user.path / "calls.json").read_text())


def test_it_prints_the_cost_and_leaves_the_command_its_streams_and_status(user):
    user.env |= {"PAIRCOST_MODEL": "claude-sonnet-4-6", "HTTP_PROXY": user.upstream.url, "NO_PROXY": "corp"}
    ran = user.cli(*words("call(); call(); print(json.dumps(dict(os.environ))); sys.exit(7)"), status=7)
    assert REAL_KEY not in ran.stdout + ran.stderr
    assert json.loads(ran.stdout)["no_proxy"] == "corp,127.0.0.1"
    assert "2 calls, $0.009000." in ran.stderr
    assert written(user)["cost_usd"] == 0.009
    assert user.upstream.calls[0].headers["x-api-key"] == REAL_KEY


def test_a_cap_ends_a_command_that_calls_without_end(user):
    user.upstream.answer_calls(lambda _number, _seen: message(input_tokens=10, output_tokens=100))
    ran = user.cli(*words("while True: call(); time.sleep(0.01)", "--cap", "0.01"), status=3)
    assert "The cap of $0.01 is reached" in ran.stderr
    assert written(user)["cost_usd"] == 0.0051
    assert len(ran.stderr.splitlines()) < 15


def test_an_unknown_cost_is_never_shown_as_a_total(user):
    replies = [None, message(input_tokens=5), error(429, "Slow down")]
    user.upstream.answer_calls(lambda number, _seen: replies[number - 1])
    ran = user.cli(*words("call(); call(); call()"))
    assert "at least $0.003000" in ran.stderr
    assert "Slow down" in ran.stderr
    assert (written(user)["cost_usd"], written(user)["certain_usd"]) == (None, 0.003)


def test_a_subscription_is_labelled(user):
    del user.env["ANTHROPIC_API_KEY"]
    user.env["CLAUDE_CODE_OAUTH_TOKEN"] = "sk-ant-oat01-made-up"
    ran = user.cli(*words("call(); print(os.environ['CLAUDE_CODE_OAUTH_TOKEN'], 'ANTHROPIC_API_KEY' in os.environ)"))
    assert ran.stdout.startswith("sk-ant-oat01-")
    assert ran.stdout.endswith(" False\n")
    assert "made-up" not in ran.stdout
    assert "$0.003000, list-price equivalent" in ran.stderr


@pytest.mark.parametrize("variable", ["OPENAI_BASE_URL", "OPENAI_API_BASE"])
def test_calls_go_where_they_would_without_the_meter(user, variable):
    user.env |= {variable: f"{user.upstream.url}/gateway", "OPENAI_API_KEY": "made-up-openai-key"}
    user.cli(
        *words("call(os.environ['OPENAI_BASE_URL'].removeprefix(os.environ['PAIRCOST_METER_URL']) + '/responses')")
    )
    seen = user.upstream.calls[0]
    assert (seen.path, seen.headers["x-api-key"]) == ("/gateway/responses", "made-up-openai-key")


def test_a_named_key_goes_to_the_named_upstream_and_not_to_the_command(user):
    user.env |= {"GATEWAY_KEY": "made-up-gateway-key", "PAIRCOST_MODEL": "claude-sonnet-4-6"}
    options = ("--upstream", f"{user.upstream.url}/gateway", "--key-env", "GATEWAY_KEY")
    assert "made-up" not in user.cli(*words("call(); print(os.environ)", *options)).stdout
    seen = user.upstream.calls[0]
    assert (seen.path, seen.headers["x-api-key"]) == ("/gateway/v1/messages", "made-up-gateway-key")
    assert written(user)["cost_usd"] == 0.0045


def test_a_command_that_is_ended_still_gets_its_bill(user):
    with user.start(*words("call(); solve(); time.sleep(60)")) as process:
        wait_for((user.path / "done.txt").exists)
        process.send_signal(signal.SIGTERM)
        assert "1 call, $0.003000." in process.communicate(timeout=30)[1]


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["--", "true"], 0, "cost is not known"),
        (["--", "no-such-program"], 2, "Cannot run no-such-program"),
        (["--cap", "nan", "--", "true"], 2, "--cap must be more than 0"),
        (["--key-env", "X", "--", "true"], 2, "needs --upstream"),
        (["--json", "no/folder.json", "--", "true"], 2, "No such file"),
        (words("call(model='unlisted')")[1:], 2, "no price for the model unlisted"),
    ],
)
def test_nothing_is_spent_on_a_mistake(user, arguments, status, said):
    assert said in user.cli("meter", *arguments, status=status).stderr
    assert user.upstream.seen == []
