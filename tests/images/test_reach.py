"""What an image may take from this machine, and this machine from an image."""

import pytest

from paircost.errors import BadInputError
from paircost.images.store import Image
from paircost.plan.images import private_in_context
from paircost.plan.loading import load_plan


def left_out(project, **keys):
    project.plan(workloads={"fix": keys})
    loaded = load_plan(project.path)
    return private_in_context(loaded, loaded.tasks["fix"][0].image)


def test_a_dockerfile_in_its_fixture_copies_no_history_or_secrets(project):
    for name, text in {"Dockerfile": "FROM x\nCOPY . /app", ".env": "TOKEN=mine", ".gitignore": ".env"}.items():
        project.write(f"repo/{name}", text)
    assert {".env", ".git"} <= set(left_out(project, dockerfile="repo/Dockerfile"))


def test_an_image_that_tasks_share_holds_none_of_their_fixtures(project):
    for name in ("Dockerfile", "old/code.py", "later/code.py"):
        project.write(name, "")
    project.write("tasks.csv", "task\nold\nlater\n")
    assert {"old", "later"} <= set(left_out(project, dockerfile="Dockerfile", tasks="tasks.csv", fixture="{task}"))


def test_a_build_may_not_copy_from_a_hidden_repository(project):
    keys = {"dockerfile": "newest/Dockerfile", "hide": ["repo/../newest"]}
    project.write("newest/Dockerfile", "FROM x\nRUN make-tools")
    assert left_out(project, **keys) == [".git"]
    project.write("newest/Dockerfile", "FROM x\nCOPY . /app")
    with pytest.raises(BadInputError, match="which `hide` names"):
        left_out(project, **keys)


def test_links_in_a_folder_that_is_copied_out_lead_into_the_image(tmp_path):
    (skill := tmp_path / "root/skill").mkdir(parents=True)
    (tmp_path / "mine").write_text("this machine's")
    (tmp_path / "root/text").write_text("the image's")
    links = {"SKILL.md": "/text", "full": tmp_path / "mine", "up": "../../mine", "loop": "loop", "top": "/"}
    for name, target in links.items():
        (skill / name).symlink_to(target)
    copy = Image("", tmp_path / "root", {}, "/", "0", [], []).copy_out("/skill", tmp_path / "copy")
    assert {path.name: path.read_text() for path in copy.iterdir()} == {"SKILL.md": "the image's"}
