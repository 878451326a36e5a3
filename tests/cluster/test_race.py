from collections import Counter

from support.race import RAN, plan_race


def test_a_race_on_workers_runs_the_trials_that_it_would_here(project, cluster):
    plan_race(project)
    assert "Switch to new" in project.run("--cluster", cluster.address).stdout
    assert Counter(row["arm"] for row in project.trials()) == RAN
