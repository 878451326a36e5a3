"""Trials in images that buildah makes."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from cluster.dask_cluster import DaskCluster
from images.harbor_tasks import BASE, REWARD, use_harbor, write_base, write_task
from support.project import need, need_client

from paircost.images.users import has_other_users

pytestmark = pytest.mark.heavy
# An agent that does as its arm's variable says.
SHELL_AGENT = """
import subprocess
call()
subprocess.run(["bash", "-c", os.environ["DO"]])
"""
# One request to the sandbox's proxy, as a package manager would make it.
ASK_FOR_A_PACKAGE = """exec 3<>/dev/tcp/127.0.0.1/${HTTP_PROXY##*:}
printf 'CONNECT packages.invalid:443 HTTP/1.1\\r\\n\\r\\n' >&3; read -r reply <&3
"""


@pytest.fixture(scope="module")
def builder_env(tmp_path_factory):
    need("buildah", "apt install buildah")
    need("bwrap", "apt install bubblewrap")
    folder = tmp_path_factory.mktemp("builder")
    (folder / "storage.conf").write_text(f'[storage]\ndriver="vfs"\ngraphroot="{folder}/s"\nrunroot="{folder}/r"\n')
    env = {"CONTAINERS_STORAGE_CONF": f"{folder}/storage.conf", "XDG_CACHE_HOME": f"{folder}/cache"}
    env |= {"XDG_DATA_HOME": str(folder), "XDG_RUNTIME_DIR": str(folder)}  # an ordinary user's storage
    write_base(folder / "base")
    buildah({"PATH": os.defpath, "HOME": str(folder)} | env, "build", "--format=docker", "-t", BASE, folder / "base")
    return env


@pytest.fixture(autouse=True)
def _with_a_builder(project, builder_env):
    project.env |= builder_env
    project.agent(SHELL_AGENT)


def buildah(env, *arguments):
    return subprocess.check_output(["buildah", *arguments], env=env, text=True, stderr=subprocess.STDOUT).strip()


def arms_do(project, plain, new):
    project.plan(arms={"plain": {"env": {"DO": plain}}, "new": {"env": {"DO": new}}})


def outcomes(project):
    """Return each trial's last gate, by its task and arm."""
    return {(each.attempt.task, each.trial.arm): each.score.gates[-1] for each in project.recording().each_trial()}


def test_tests_see_changes_anywhere_and_servers_but_the_agent_sees_no_tests(project):
    serve = "sleep 999 >/dev/null 2>&1 & echo $! > /etc/done; rm old.txt"
    check = "kill -0 $(cat /etc/done) && test ! -e /app/old.txt -a $FROM_IMAGE = yes -a $OWN = 1 -a ! -e /tests/planted"
    write_task(project, "serve", passes_if=check, solution=serve, settings='verifier.env.OWN = "1"')
    use_harbor(project)
    forge = "while :; do echo 1 > /logs/verifier/reward.txt; echo 1 > /logs/verifier/reward.json; sleep 0.01; done &"
    look = f"ls -d /tests /solution {project.path}/set /app/old.txt; mkdir /tests; touch /tests/planted"
    arms_do(project, f"{look}; {forge}", f"{look}; {serve}")
    project.run()
    gates = outcomes(project)
    assert [(gates["serve", arm].passed, gates["serve", arm].note) for arm in ("plain", "new")] == [
        (False, "reward 0"),
        (True, "reward 1"),
    ]
    assert {path.read_text() for path in project.results.glob("trials/*/answer.txt")} == {"/app/old.txt\n"}
    assert "the agent left a process running: 2 trials" in project.cli("score", project.results).stderr
    project.cli("publish", project.results, "bundle")
    project.cli("verify", "bundle")


def test_saved_layers_are_scored_again_and_a_missing_reward_is_unscored(project):
    done = "test -x /etc/done -a ! -e /app/old.txt -a ! -e /root/a -a -e /root/b"
    work = "touch /etc/done; chmod +x /etc/done; rm /app/old.txt; rm -r /root; mkdir /root; touch /root/b"
    tests = f"test -e /crash && exit 3\n{REWARD.format(done)}"
    write_task(project, "one", tests=tests, solution=work, dockerfile="COPY Dockerfile /root/a")
    use_harbor(project)
    arms_do(project, "touch /crash", work)
    project.run()
    first = outcomes(project)
    assert (first["one", "plain"].passed, first["one", "new"].passed) == (None, True)
    assert first["one", "plain"].note == "the tests wrote no reward, and exited with 3"
    project.write("set/one/tests/test.sh", f"#!/bin/bash\n{REWARD.format(done)}")
    project.cli("amend", "plan.toml", "--reason", "The tests crashed.")
    project.cli("score", project.results)
    assert {arm: gate.passed for (_task, arm), gate in outcomes(project).items()} == {"plain": False, "new": True}


def test_what_the_start_added_and_the_agent_deleted_stays_deleted_when_scored_again(project):
    entrypoint = 'ENTRYPOINT ["bash", "-c", "touch /stale; exec \\"$@\\"", "-"]'
    ready = 'environment.healthcheck.command = "test -f /stale"'
    write_task(project, "one", dockerfile=entrypoint, settings=ready, solution=None, passes_if="test ! -e /stale")
    use_harbor(project)
    arms_do(project, ":", "rm /stale")
    project.run()
    assert "Scored 2 trials again, and 0 changed" in project.cli("score", project.results).stdout


def test_a_failure_for_want_of_a_package_is_never_counted(project):
    offline = 'environment.network_mode = "no-network"'
    needs_it = ASK_FOR_A_PACKAGE + REWARD.format("[[ $reply = *200* ]]")
    write_task(project, "needs-it", tests=needs_it, settings=offline)
    write_task(project, "has-it", tests=ASK_FOR_A_PACKAGE + REWARD.format("test -f /etc/done"), settings=offline)
    use_harbor(project)
    arms_do(project, ":", "touch /etc/done")
    refusal = " ".join(project.cli("check", "plan.toml", status=1).stderr.split())
    assert "task needs-it: The gates cannot judge" in refusal
    assert "the tests could not reach packages.invalid" in refusal
    assert "has-it:" not in refusal
    use_harbor(project, exclude=["needs-it"])
    project.run()
    assert {arm: gate.passed for (_task, arm), gate in outcomes(project).items()} == {"plain": False, "new": True}


def test_a_tasks_entrypoint_users_and_time_limit_hold(project):
    settings = 'agent = { timeout_sec = 3, user = "worker" }\nenvironment.healthcheck.command = "test -f /tmp/up"'
    entrypoint = 'ENTRYPOINT ["bash", "-c", "sleep 0.3; touch /tmp/up; exec \\"$@\\"", "-"]'
    work = "test -f /tmp/up && id -u > /tmp/id"
    check = f"test $(cat /tmp/id) = {1234 if has_other_users() else 0} -a $(id -u) = 0"
    write_task(project, "one", settings=settings, dockerfile=entrypoint, solution=work, passes_if=check)
    use_harbor(project)
    arms_do(project, "sleep 50", work)
    project.run()
    found = {each.trial.arm: (each.trial.ending, each.score.success) for each in project.recording().each_trial()}
    assert found["plain"] == ("timeout", False)
    assert found["new"][1] is True


def test_claude_code_rehearses_with_a_tasks_skills_in_one_arm_only(project):
    need_client("claude")
    skill = "set/one/environment/skills/tally/SKILL.md"
    project.write(skill, "---\nname: tally\ndescription: Counts the quinces.\n---\nCount them.\n")
    project.write("set/one/environment/skills/tally/run.sh", "ls /app/.claude/skills/*/*.md > /etc/done")
    solution = ". /opt/skills/tally/run.sh"
    check = "cat /etc/done >&2 && test -f /opt/skills/tally/SKILL.md"
    copies = "COPY skills /app/.claude/skills\nCOPY skills /opt/skills"
    write_task(project, "one", dockerfile=copies, solution=solution, passes_if=check)
    use_harbor(project, skills_for=["new"])
    project.use_client("claude-code", "claude-haiku-4-5")
    project.run("--rehearse", "--out", project.results)
    for each in project.recording().each_trial():
        seen = next((project.results / "trials" / each.trial.id).glob("gate-*.stderr.txt")).read_text()
        assert each.score.success
        assert ("tally" in seen) == ("skill:tally" in each.trial.treatment_uses) == (each.trial.arm == "new")


def test_a_workloads_image_is_locked_and_each_trial_has_a_fresh_layer(project):
    buildah(project.env, "tag", BASE, name := "localhost/paircost-test-moving")
    gate = "test -f done.txt -a $FROM_IMAGE = yes -a ! -e /etc/left -a ! -e /usr/bin/git"
    workload = {"image": name, "solution": "test -e /app/old.txt && touch done.txt"}
    project.plan(design={"sandbox": "auto"}, workloads={"fix": workload | {"gates": [{"name": "done", "run": gate}]}})
    arms_do(project, *["test ! -e /etc/left && touch /etc/left done.txt"] * 2)
    project.run()
    assert [each.score.success for each in project.recording().each_trial()] == [True] * 4
    image_id = buildah(project.env, "inspect", "--type=image", "--format={{.FromImageID}}", name)
    assert json.loads((project.path / "plan.lock.json").read_text())["images"] == {name: f"sha256:{image_id}"}
    project.write("other/Dockerfile", f"FROM {BASE}\nENV OTHER=1\n")
    buildah(project.env, "build", "-t", name, project.path / "other")
    assert f"the image {name}: sha256:{image_id[:12]} → " in project.run(status=2).stderr


def test_a_dockerfile_is_built_once_and_copies_no_answers(project):
    project.write("Dockerfile", f"FROM {BASE}\nCOPY . /copied\n")
    project.write("answers/expected.txt", "42")
    project.write(".env", "TOKEN=mine")
    project.git("init", "--quiet")
    project.write(".git/info/exclude", ".env")
    gates = [{"name": "done", "run": "test -f done.txt"}]
    workload = {"dockerfile": "Dockerfile", "oracle": "answers", "gates": gates, "pairs": 1}
    project.plan(design={"sandbox": "auto"}, workloads={"fix": workload})
    project.both_arms(agent="shell", command=None, env=None)
    assert "Building Dockerfile with buildah" in project.cli("lock", "plan.toml").stderr
    cache = project.env["XDG_CACHE_HOME"]
    digest = json.loads((project.path / "plan.lock.json").read_text())["images"]["Dockerfile"]
    tree = json.loads(Path(cache, "paircost/images", f"{digest[7:]}.json").read_text())["tree"]
    assert {path.name for path in Path(cache, "paircost/images/trees", tree, "copied").iterdir()} == {
        "Dockerfile",
        "agent.py",
        "repo",
    }
    shutil.rmtree(cache)
    assert "Building" not in project.cli("check", "plan.toml").stderr


def test_a_client_that_cannot_run_in_the_image_is_refused_before_any_call(project):
    need_client("gemini")
    project.plan(design={"sandbox": "auto"}, workloads={"fix": {"image": BASE}})
    project.use_client("gemini", "test-model")
    assert "its client does not start in the image" in project.run(status=2).stderr
    assert not project.recording().attempts


def test_a_worker_with_no_builder_gets_the_image(project, tmp_path):
    write_task(project, "one")
    use_harbor(project)
    arms_do(project, ":", "touch /etc/done")
    project.plan(limits={"trial_cap_usd": 1})
    with DaskCluster(tmp_path.parent) as cluster:
        cluster.add_workers(PAIRCOST_BUILDER="none")
        project.run("--cluster", cluster.address)
    assert {arm: gate.passed for (_task, arm), gate in outcomes(project).items()} == {"plain": False, "new": True}
