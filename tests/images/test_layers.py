import contextlib
import io
import os
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paircost.images.layers import apply_layer
from paircost.trial.harbor.reward import NoRewardError, read_reward


def apply(root, *entries):
    """Each entry is a name with bytes for a file, None for a folder, or a kind of link and its target."""
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as layer:
        for name, content in entries:
            entry = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                entry.size = len(content)
            else:
                entry.type, entry.linkname = content or (tarfile.DIRTYPE, "")
            layer.addfile(entry, io.BytesIO(content) if entry.size else None)
    archive.seek(0)
    apply_layer(archive, str(root), owners=False)


def listing(root):
    return sorted(str(path.relative_to(root)) for path in root.rglob("*"))


def test_whiteouts_delete_only_what_earlier_layers_made(tmp_path):
    apply(tmp_path, ("a/old", b"1"), ("a/deep/old", b"1"), ("b/gone/file", b"1"), ("b/kept", b"1"))
    apply(tmp_path, ("a/deep/new", b"2"), ("a/.wh..wh..opq", b""), ("b/.wh.gone", b""))
    assert listing(tmp_path) == ["a", "a/deep", "a/deep/new", "b", "b/kept"]


def test_a_file_that_is_shared_with_another_tree_is_replaced_and_not_changed(tmp_path):
    (root := tmp_path / "root").mkdir()
    apply(root, ("file", b"old"))
    os.link(root / "file", tmp_path / "other")
    apply(root, ("file", b"new"), ("twin", (tarfile.LNKTYPE, "file")))
    assert [path.read_bytes() for path in (tmp_path / "other", root / "file", root / "twin")] == [
        b"old",
        b"new",
        b"new",
    ]


def test_an_absolute_link_leads_into_the_image(tmp_path):
    apply(tmp_path, ("usr/lib", None), ("lib", (tarfile.SYMTYPE, "/usr/lib")), ("lib/made-by-a-layer", b"1"))
    assert (tmp_path / "usr/lib/made-by-a-layer").exists()


_PATHS = st.lists(
    st.sampled_from(["a", "b", "..", "outside", "file", ".wh.file", ".wh..wh..opq", ".wh..."]), max_size=3
)


@given(
    st.lists(st.tuples(_PATHS, st.sampled_from(["file", "folder", "link", "full link", "hard"]), _PATHS), max_size=6)
)
def test_no_layer_changes_anything_outside_its_root(tmp_path_factory, entries):
    top = tmp_path_factory.mktemp("layer")
    root, outside = top / "x/y/root", top / "x/y/outside"
    for folder in (root, outside):
        folder.mkdir(parents=True)
    (outside / "file").write_text("mine")
    before = [(path, path.stat().st_ctime_ns) for path in (outside, outside / "file")]

    def content(kind, target):
        links = {"link": (tarfile.SYMTYPE, target), "full link": (tarfile.SYMTYPE, str(outside))}
        return (links | {"file": b"x", "folder": None, "hard": (tarfile.LNKTYPE, target)})[kind]

    with contextlib.suppress(OSError):
        apply(root, *(("/".join(name), content(kind, "/".join(target))) for name, kind, target in entries))
    assert [(path, path.stat().st_ctime_ns) for path, _ in before] == before
    assert sorted(root.parent.iterdir()) == [outside, root]


@pytest.mark.parametrize(
    ("files", "reward"),
    [
        ({"reward.txt": "1\n"}, 1),
        ({"reward.txt": " 0.25"}, 0.25),
        ({"reward.txt": "1", "reward.json": '{"reward": 0, "speed": 1}'}, 0),
        ({"reward.json": '{"reward": 1, "speed": 0}'}, 1),
        ({"reward.json": '{"right": 1, "fast": 0.5}'}, 0.5),
        *(({"reward.txt": text}, None) for text in ("", "nan", "inf", "1\n1\n", "passed")),
        *(({"reward.json": text}, None) for text in ("", "{}", '{"reward": "1"}', "[1]", '{"a": 1e999}', "[" * 9999)),
        ({}, None),
    ],
)
def test_a_reward_is_a_finite_number_or_missing(tmp_path, files, reward):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    if reward is None:
        with pytest.raises(NoRewardError):
            read_reward(tmp_path)
    else:
        assert read_reward(tmp_path) == reward
