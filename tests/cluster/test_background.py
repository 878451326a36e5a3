from support.proxy import use_proxy
from support.service import use_counter


def test_a_proxy_and_a_service_run_on_the_workers_with_their_files(project, cluster):
    use_proxy(project, {"hidden": 1}, sandbox="auto", pairs=2)
    command = project.data["arms"]["new"]["proxy"]["command"]
    project.plan(arms={"new": {"proxy": {"command": [*command[:-1], f"--settings={project.path}/proxy.json"]}}})
    use_counter(project)
    project.run("--cluster", cluster.address)
    found = sorted((trial["arm"], round(trial["cost_usd"], 6), trial["success"]) for trial in project.trials())
    assert found == [("new", 0.006, True)] * 2 + [("plain", 0.003, True)] * 2
