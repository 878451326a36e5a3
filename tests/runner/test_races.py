import json
from collections import Counter

import pytest
from support.race import RAN, plan_race


def test_a_race_obeys_the_cap_resumes_and_verifies(project):
    plan_race(project)
    project.plan(limits={"cap_usd": 0.72})
    assert "Stopped at the cap" in project.run(status=3).stderr
    assert 0.6 < project.report()["spend_usd"] <= 0.72 and project.report()["recommended"] is None

    project.plan(limits={"cap_usd": 10})
    project.cli("amend", "plan.toml", "--reason", "More money.")
    assert "Switch to new" in project.run().stdout
    project.run()
    report = project.report()
    assert Counter(seen.json["arm"] for seen in project.upstream.calls) == RAN
    assert report["used_spend_usd"] == pytest.approx(report["spend_usd"])
    assert not {"incomplete", "unpaired_rows"} & {finding["kind"] for finding in report["findings"]}
    assert "This is a race" in (project.path / "plan.prereg.md").read_text()

    project.cli("publish", project.results, "bundle")
    assert "Switch to new" in project.cli("verify", "bundle").stdout
    # Had `broken` passed, the rule would not have dropped it.
    scores = project.path / "bundle" / "scores.jsonl"
    rows = [json.loads(line) | {"success": True} for line in scores.read_text().splitlines()]
    scores.write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert "and the plan runs" in project.cli("verify", "bundle", status=1).stderr


def test_a_look_waits_for_the_workloads_that_were_left_out(project):
    project.plan(design={"pairs": 8, "stopping": "sequential"}, workloads={"other": project.workload()})
    assert "run again without --only" in project.run("--only", "fix").stderr
    assert {row["pair"] for row in project.trials()} == {1, 2}
