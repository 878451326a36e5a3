import pytest
from images.harbor_tasks import use_harbor, write_task

from paircost.errors import BadInputError
from paircost.plan.hosts import HostRules, parse_place
from paircost.plan.loading import load_plan
from paircost.trial.harbor.hosts import TaskHosts


def tasks_of(project, **keys):
    use_harbor(project, **keys)
    return load_plan(project.path).tasks["fix"]


def test_a_folder_of_tasks_is_a_pool(project):
    settings = """
    metadata.difficulty = "hard"
    agent = { timeout_sec = 90, user = 7 }
    verifier = { timeout_sec = 5, network_mode = "allowlist", allowed_hosts = ["a.example"], env = { A = "${A:-1}" } }
    environment = { allow_internet = false, memory = "2G" }
    """
    write_task(project, "group/one", settings=settings)
    write_task(project, "two", solution=None, settings='environment.docker_image = "example.com/two:1"')
    one, two = tasks_of(project, repeats=3)
    assert (one.id, one.prompts, one.features["difficulty"]) == ("group/one", ["Do it."], "hard")
    assert one.harbor.time_limits == {"trial_timeout_s": 90, "gate_timeout_s": 5}
    assert (one.harbor.agent.hosts, one.harbor.tests.hosts, two.harbor.agent.hosts) == ([], ["a.example"], None)
    assert (one.harbor.agent.user, one.harbor.tests.env) == ("7", {"A": "1"})
    assert (two.solution, two.image.name, two.image.dockerfile) == (None, "example.com/two:1", None)
    loaded = load_plan(project.path)
    assert loaded.pairs("fix") == 6
    parts = {"instruction.md", "task.toml", "environment", "tests", "solution"}
    assert {path.name for path in loaded.frozen_paths if path.parent.name == "one"} == parts
    assert (one.harbor.agent.beyond_the_plan, one.harbor.tests.beyond_the_plan) == (False, True)
    (drawn,) = tasks_of(project, sample=1, agent_network="task")
    assert drawn.harbor.agent.beyond_the_plan
    assert [task.id for task in tasks_of(project, harbor="set/two", sample=None)] == ["two"]


def test_what_is_not_supported_is_refused_by_name_until_it_is_excluded(project):
    needs = {
        "steps": '[[steps]]\nname = "a"',
        "gpus": "environment.gpus = 1",
        "windows": 'environment.os = "windows"',
        "separate": 'verifier.environment_mode = "separate"',
        "mcp_servers": 'environment.mcp_servers = [{ name = "a" }]',
        "SOME_KEY": 'verifier.env.KEY = "${SOME_KEY}"',
        "10.0.0.0/8": 'agent = { network_mode = "allowlist", allowed_hosts = ["10.0.0.0/8"] }',
        "docker-compose.yaml": "",
    }
    for number, settings in enumerate(needs.values()):
        write_task(project, f"bad-{number}", settings=settings)
    project.write(f"set/bad-{number}/environment/docker-compose.yaml", "")
    write_task(project, "good")
    use_harbor(project)
    lines = project.run(status=2).stderr.splitlines()[1:]
    assert all(f"bad-{n}" in line and need in line for n, (need, line) in enumerate(zip(needs, lines, strict=True)))
    assert not project.results.exists()
    assert [task.id for task in tasks_of(project, exclude=["bad-*"])] == ["good"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"harbor": "repo"}, "there is no task.toml"),
        ({"prompt": "Mine."}, "Drop prompt"),
        ({"exclude": ["onne"]}, "onne names no task"),
        ({"exclude": ["*"]}, "no task is left"),
        ({"skills_for": ["nwe"]}, "there is no arm nwe"),
    ],
)
def test_a_mistake_in_the_workload_is_named(project, keys, message):
    write_task(project, "one")
    with pytest.raises(BadInputError, match=message):
        tasks_of(project, **keys)


def test_an_image_with_no_builder_says_what_to_install(project):
    project.plan(design={"sandbox": "auto"}, workloads={"fix": {"image": "localhost/none"}})
    project.env["PATH"] = str(project.root)
    assert "Install one of buildah, podman, docker" in project.cli("lock", "plan.toml", status=2).stderr


@pytest.mark.parametrize(
    ("hosts", "tests", "opened"),
    [
        (None, False, {"plan.example:443", "localhost:5432"}),
        (None, True, {"plan.example:443", "localhost:5432", "task.example:443"}),
        (["task.example", "api.openai.com"], False, set()),
        (["task.example", "api.openai.com"], True, {"task.example:443"}),
        ([], True, set()),
    ],
)
def test_a_task_narrows_the_plans_hosts_and_only_its_tests_go_beyond_them(hosts, tests, opened):
    rules = TaskHosts(HostRules(["plan.example", "localhost:5432"]), hosts, beyond_the_plan=tests)
    asked = (
        "plan.example:443 task.example:443 task.example:22 api.openai.com:443 localhost:5432 localhost:80 10.0.0.1:80"
    )
    assert {place for place in asked.split() if rules.allows(parse_place(place))} == opened
    assert not rules.allows_address(parse_place("task.example:443"), "192.168.0.1")
    assert rules.allows_address(parse_place("plan.example:443"), "192.168.0.1")


def test_a_task_that_links_also_lead_to_counts_once(project):
    write_task(project, "one")
    (project.path / "set/same").symlink_to("one")
    (project.path / "set/top").symlink_to(".")
    assert [task.id for task in tasks_of(project)] == ["one"]
