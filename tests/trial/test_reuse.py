"""A copy that is used again cannot be told from a fresh one."""

import asyncio
import mmap
import os
import random
import shutil
import stat
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from paircost.errors import BadInputError
from paircost.plan.tasks import Task
from paircost.record.folder import TrialFolder
from paircost.trial.resources import TrialResources
from paircost.trial.sandbox.base import Sandbox
from paircost.trial.sandbox.bubblewrap import Bubblewrap
from paircost.trial.sandbox.seatbelt import Seatbelt
from paircost.trial.workspace import pool
from paircost.trial.workspace.changes import LONGEST_PATH
from paircost.trial.workspace.snapshots import Snapshots
from paircost.trial.workspace.workspace import Workspace
from paircost.util import timestamps
from paircost.util.file_trees import is_real_folder, overlay_tree, remove
from paircost.util.files import NOT_CONTENT, content_of, digest, walk

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="copies are used again only on Linux")

FILES = ["a", "b", "src/a", "src/b", "src/deep/a", "lib/a", "lib/b", "src/.git/HEAD", "lib/__pycache__/a"]


def task_with(fixture):
    return Task("task", {}, [], fixture, None, None, None, {})


def write_tree(folder, text="text"):
    for name in FILES:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text} {name}")
    (folder / "empty").mkdir()
    (folder / "link").symlink_to("src")
    return folder


def look(root):
    """All that a program could read, but for inode numbers, ctimes and atimes."""
    seen = {}
    for path in [root, *root.rglob("*")]:
        status, name = path.lstat(), path.relative_to(root)
        attributes = {
            key: os.getxattr(path, key, follow_symlinks=False) for key in os.listxattr(path, follow_symlinks=False)
        }
        dated = name.parts[:1] == ("work",) and not path.is_symlink()
        content = None if stat.S_ISFIFO(status.st_mode) or stat.S_ISSOCK(status.st_mode) else content_of(path)
        seen[name] = status.st_mode, status.st_nlink, status.st_size, dated and status.st_mtime_ns, attributes, content
    return seen


def work_in(folder):
    listed = walk(folder, NOT_CONTENT - {".git"}, LONGEST_PATH) if is_real_folder(folder) else ()
    return {name: content_of(folder / name) for name, _status in listed}


def forge(path, _other):
    before = path.stat()
    path.write_bytes(path.read_bytes().swapcase())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def write_mapped(path, _other):
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 1) as page:
        page[0] ^= 1


def swap(path, other):
    if not path.is_relative_to(other) and not other.is_relative_to(path):
        path.rename(aside := f"{path}-aside")
        other.rename(path)
        Path(aside).rename(other)


def link_in_place(path, _other):
    """It leads to the very entry that was there."""
    path.rename(moved := f"{path}-moved")
    path.symlink_to(moved)


def nest_too_deep(path, _other):
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    for _ in range(18):
        os.mkdir("n" * 250, dir_fd=folder)
        folder, above = os.open("n" * 250, os.O_RDONLY, dir_fd=folder), folder
        os.close(above)
    os.fchmod(folder, 0)
    os.close(folder)


def swell(path, _other):
    for file in [path / f"{number:0200}" for number in range(25)]:
        file.touch()
    for file in path.glob("000*"):
        file.unlink()


def replace_by(make):
    return lambda path, _other: (remove(path), make(path))


DEEDS = [
    *(forge, forge, write_mapped, swap, swap, link_in_place, nest_too_deep, swell),
    lambda path, _other: remove(path),
    lambda path, _other: path.chmod(0),
    lambda path, _other: path.chmod(0o2555),
    lambda path, _other: os.utime(path, (5, 5)),
    lambda path, _other: os.setxattr(path, "user.note", b"the answer"),
    lambda path, _other: (path / "new").write_text("new"),
    lambda path, _other: (path / "__pycache__").mkdir(),
    lambda path, other: (other / "hard").hardlink_to(path),
    replace_by(os.mkfifo),
    replace_by(lambda path: os.mknod(path, stat.S_IFSOCK)),
    replace_by(write_tree),
    replace_by(lambda path: path.write_text("a file")),
]


def misbehave(root, chance):
    names = ["", "home", "tmp", "work", *(f"work/{name}" for name in (*FILES, "src", "src/deep", "lib", "empty"))]
    for _ in range(chance.randrange(1, 7)):
        deed, paths = chance.choice(DEEDS), [root / chance.choice(names) for _ in range(2)]
        with suppress(OSError):
            if all(path.resolve() == path and not path.is_fifo() for path in paths):
                deed(*paths)


def next_tree(tree, target, chance):
    """As a grind makes it. The old one is gone afterwards."""
    shutil.copytree(tree, target, symlinks=True, copy_function=os.link)
    remove(tree)
    remove(changed := target / chance.choice(["a", "b", "src", "empty", "extra"]))
    chance.choice([write_tree, lambda path: path.write_text(target.name), lambda _path: None])(changed)
    return target


def resources_in(folder, *inputs, sandbox=Bubblewrap):
    snapshots = Snapshots(folder / "inputs", {path: digest(path) for path in inputs})
    return TrialResources(folder / "scratch", None, snapshots, None, sandbox)


@pytest.mark.parametrize("seed", range(4))
def test_nothing_that_a_trial_or_its_gates_did_is_seen_later(tmp_path, seed):
    chance, resources, oracle = random.Random(seed), resources_in(tmp_path), write_tree(tmp_path / "oracle", "hidden")

    async def trials(tree):
        for number in range(20):
            if number % 5 == 0:
                tree = next_tree(tree, tmp_path / f"tree-{number}", chance)
                (fresh := Workspace(tmp_path / f"fresh-{number}", tree)).create()
                assert work_in(fresh.work) == work_in(tree)
            (kept := tmp_path / f"kept-{number}").mkdir()
            async with resources.workspace(f"trial-{number}", task_with(None), tree) as workspace:
                assert look(workspace.root) == look(fresh.root)
                misbehave(workspace.root, chance)
                workspace.save_changes(TrialFolder(kept))
                left = work_in(workspace.work) if is_real_folder(workspace.root) else {}
                workspace.rebuild(TrialFolder(kept), lambda _name: False)
                assert look(workspace.root) == look(fresh.root)
                workspace.rebuild(TrialFolder(kept), lambda _name: True)
                judged = work_in(workspace.work)
                assert left.items() <= judged.items()
                # A deleted folder stays for the sake of the fixture's cache in it.
                assert all(any((tree / name).rglob("__pycache__")) for name in judged.keys() - left.keys())
                if chance.random() < 0.3:
                    overlay_tree(oracle, workspace.work)
                misbehave(workspace.root, chance)

    asyncio.run(trials(write_tree(tmp_path / "tree")))


def births(resources, *fixtures):
    """When the same untouched file was made, in each of several trials."""

    async def trial(number, fixture):
        async with resources.workspace(f"trial-{number}", task_with(fixture)) as workspace:
            assert (workspace.work / "a").read_text() == (fixture / "a").read_text()
            write_mapped(workspace.work / "a", None)
            return (workspace.work / "src/a").stat().st_ctime_ns

    return [asyncio.run(trial(*each)) for each in enumerate(fixtures)]


def test_untouched_files_are_copied_once_and_few_copies_wait(tmp_path):
    if not timestamps.later_changes_will_show(str(tmp_path)):
        pytest.skip("this file system does not show every change")
    fixtures = [write_tree(tmp_path / f"fixture-{number}", number) for number in range(6)]
    resources = resources_in(tmp_path, *fixtures)
    assert len(set(births(resources, *fixtures[:2] * 3))) == 2
    births(resources, *fixtures)
    assert len(list(resources.scratch.iterdir())) == pool.MOST_OF_OTHER_KINDS + 1


@pytest.mark.parametrize("sandbox", [Sandbox, Seatbelt])
def test_no_copy_is_kept_where_a_process_could_outlive_its_trial(tmp_path, sandbox):
    resources = resources_in(tmp_path, fixture := write_tree(tmp_path / "fixture"), sandbox=sandbox)
    births(resources, fixture, fixture)
    assert not any(resources.scratch.iterdir())


def test_where_times_may_stand_still_files_are_read_and_no_copy_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(timestamps, "_marks_mapped_writes", lambda _folder: False)
    monkeypatch.setattr("paircost.trial.workspace.working_copy.signature", lambda _status: 0)
    resources = resources_in(tmp_path, fixture := write_tree(tmp_path / "fixture"))
    births(resources, fixture, fixture)
    assert not any(resources.scratch.iterdir())
    (workspace := Workspace(tmp_path / "trial", fixture)).create()
    write_mapped(workspace.work / "a", None)
    assert workspace.save_changes(TrialFolder(tmp_path)) == {"a": "modified"}


def test_a_change_within_one_step_of_a_coarse_clock_is_seen(tmp_path, monkeypatch):
    def coarse(look_up):
        def status_of(*arguments, **options):
            status = look_up(*arguments, **options)
            fields = {name: getattr(status, name) for name in dir(status) if name.startswith("st_")}
            return os.stat_result(status, fields | {"st_ctime_ns": status.st_ctime_ns // 10**7 * 10**7})

        return status_of

    for name in ("stat", "lstat", "fstat"):
        monkeypatch.setattr(os, name, coarse(getattr(os, name)))
    workspace = Workspace(tmp_path / "trial", write_tree(tmp_path / "fixture"))
    for _ in range(5):
        workspace.create()
        assert (workspace.work / "a").read_text() == "text a"
        forge(workspace.work / "a", None)


def test_an_oracle_that_was_reached_after_its_first_use_is_refused(tmp_path):
    snapshots = resources_in(tmp_path, oracle := write_tree(tmp_path / "oracle")).snapshots
    forge(snapshots.of(oracle, check_again=True) / "src/a", None)
    with pytest.raises(BadInputError, match="changed during the run"):
        snapshots.of(oracle, check_again=True)
