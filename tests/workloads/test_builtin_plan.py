"""A built-in in a plan: its one line, its folder, its lock and its toolchain."""

import json
import shutil

import pytest

from paircost.errors import BadInputError
from paircost.plan.lock import make_lock, read_lock, write_lock
from paircost.plan.study import load_study
from paircost.report.registration import register
from paircost.sources.registration import Registration


def use(project, **workloads):
    project.plan(workloads={"fix": None} | workloads)
    return load_study(project.path)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"builtin": "edits"}, "Did you mean `edit`"),
        ({"builtin": "../edit"}, "no built-in of that name"),
        ({"builtin": "edit", "prompt": "Do it.", "deliver": ["*"]}, "Drop deliver, prompt"),
        ({"builtin": "edit", "variants": 2, "pairs": 3}, "use `variants` and `repeats`, not `pairs`"),
        ({"builtin": "edit", "repeats": 2}, "belong to a pool of `variants`"),
        ({"builtin": "edit", "variants": 101}, "less than or equal to 100"),
        ({"builtin": "edit", "variants": 100, "repeats": 1001}, "at most 100,000 pairs"),
        ({"variants": 2}, "`variants` belongs to a `builtin`"),
        ({}, "`prompt` is required, unless it names a `builtin`"),
    ],
)
def test_a_wrong_table_is_named_and_nothing_is_written(project, table, message):
    with pytest.raises(BadInputError, match=message):
        use(project, small=table)
    assert not (project.path / ".paircost").exists()


def test_variants_are_a_pool_of_different_tasks_that_the_seed_picks(project):
    study = use(project, one={"builtin": "edit", "pairs": 5}, pool={"builtin": "edit", "variants": 4, "repeats": 3})
    lock = make_lock(study, {})
    assert Registration.of(lock.plan, lock.tasks).sizes == {"one": (1, 5), "pool": (4, 3)}
    assert (study.pairs("one"), study.pairs("pool")) == (5, 12)
    assert sorted(row["kind"] for row in lock.tasks["pool"]) == ["change-value"] * 2 + ["rename-setting"] * 2
    project.plan(design={"seed": 1})
    other = make_lock(load_study(project.path), {})
    assert len({digest for each in (lock, other) for name, digest in each.files.items() if name.endswith("repo")}) == 8


def test_the_lock_names_the_builtin_and_is_read_without_it(project):
    study = use(project, small={"builtin": "edit"})
    register(study, lock := make_lock(study, {}))
    assert "| small | built-in edit |" in study.registration_path.read_text()
    assert str(project.root) not in study.lock_path.read_text()
    shutil.rmtree(project.path / ".paircost")
    assert read_lock(study.lock_path) == lock
    assert not (project.path / ".paircost").exists()
    retired = json.loads(lock.model_dump_json().replace('"builtin":"edit"', '"builtin":"retired"'))
    write_lock(type(lock).model_validate(retired).sealed(), study.lock_path)
    assert read_lock(study.lock_path).plan.workloads["small"].builtin == "retired"


def test_a_sequential_pool_runs_in_the_order_of_a_full_sample(project):
    ids = [f"task-{number:02}" for number in range(20)]
    project.write("pool.csv", "\n".join(["task", *ids]))

    def order(stopping, sample=None):
        project.plan(design={"stopping": stopping}, workloads={"fix": {"tasks": "pool.csv", "sample": sample}})
        return [task.id for task in load_study(project.path).tasks["fix"]]

    assert order("sequential") == order("fixed", sample=20) != order("fixed") == ids
