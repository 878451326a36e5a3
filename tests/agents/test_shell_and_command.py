"""The two agents that need no client."""

import json

from paircost.agents import shell_loop
from paircost.rehearsal.script import Script


def test_the_shell_agent_takes_effort_and_instructions_and_remembers_earlier_prompts(project):
    project.use_client("shell", "test-model")
    project.write("terse.md", "Answer in one line, please.\n")
    project.upstream.default = Script(("touch done.txt",))
    project.plan(
        design={"pairs": 1},
        arms={"new": {"effort": "low", "instructions": ["terse.md"]}},
        workloads={"fix": {"follow_ups": ["Second prompt."]}},
    )
    project.run()

    resumed = [seen.json for seen in project.upstream.calls if b"Second prompt." in seen.body]
    assert {(sent.get("reasoning_effort"), "one line" in sent["messages"][0]["content"]) for sent in resumed} == {
        ("low", True),
        (None, False),
    }
    assert all(sent["messages"][1]["content"] == "Fix it." for sent in resumed)
    assert all(trial["success"] for trial in project.trials())


def test_a_command_gets_its_prompt_as_text_and_is_told_when_to_resume(project):
    project.agent("call(); solve(); print(json.dumps(dict(os.environ)))")
    project.env["USERS_OWN"] = "1"
    prompts = ["--help $(touch injected)", "Second prompt."]
    project.both_arms(effort="low")
    project.plan(design={"pairs": 1}, workloads={"fix": {"prompt": prompts[0], "follow_ups": prompts[1:]}})
    project.run()

    for each in project.recording().trials:
        outputs = (project.results / "trials" / each.trial.id).glob("stdout*")
        seen = {env["PAIRCOST_PROMPT"]: env for env in (json.loads(output.read_text()) for output in outputs)}
        first, second = (seen[prompt] for prompt in prompts)
        assert (first.get("PAIRCOST_RESUME"), second["PAIRCOST_RESUME"]) == (None, each.trial.id)
        assert (first["PAIRCOST_MODEL"], first["PAIRCOST_EFFORT"]) == ("test-model", "low")
        assert first["OPENAI_API_KEY"] == first["GEMINI_API_KEY"] == first["PAIRCOST_METER_KEY"]
        assert not {"USERS_OWN", "TEST_KEY"} & set(first)


def test_the_shell_agent_gives_a_commands_status_and_stops_one_that_runs_on(monkeypatch):
    assert shell_loop.run_command("echo out; exit 3") == "out\n\n[exit status 3]"
    monkeypatch.setattr(shell_loop, "COMMAND_TIMEOUT_S", 0.1)
    assert shell_loop.run_command("sleep 60") == "\n[stopped after 0.1 seconds]"
