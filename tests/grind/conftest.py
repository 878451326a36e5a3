import pytest
from grind.helpers import AGENT, GATE


@pytest.fixture
def pool(project):
    """The tasks a and b and the arms cheap and dear."""
    project.results = project.path / "results" / "test-grind"
    project.write("pool.csv", "task,size\na,1\nb,1\n")
    project.agent(AGENT.format(skill={}))
    gates = [{"name": "near", "run": GATE}]
    arms = {"plain": None, "new": None, "cheap": project.arm("cheap"), "dear": project.arm("dear")}
    project.plan(baseline="dear", arms=arms, workloads={"fix": {"tasks": "pool.csv", "gates": gates}})
    return project
