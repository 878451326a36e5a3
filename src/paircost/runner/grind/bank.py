"""The grind's own git repository, whose branch holds all that has been accepted."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from paircost.plan.files import GitError, git, head_commit
from paircost.trial.trees import remove

_FIXTURE_REF = "refs/paircost/fixture"  # the fixture as last seen, so that a change to it can be merged in
_ISOLATED = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_LITERAL_PATHSPECS": "1",
    **{
        f"GIT_{who}_{what}": value
        for who in ("AUTHOR", "COMMITTER")
        for what, value in (("NAME", "paircost"), ("EMAIL", ""))
    },
}


def branch_of(plan_name: str) -> str:
    return "paircost/" + re.sub(r"[^\w-]+", "-", plan_name)


class Bank:
    """States are named by git ids, of a commit or a tree. Only `advance` moves the branch."""

    def __init__(self, path: Path, scratch: Path) -> None:
        self._path = path.resolve()
        self._scratch = scratch

    def open(self, fixture: Path, branch: str, last_banked: str | None) -> None:
        if not self._path.exists():
            self._create(fixture, branch)
        for stale in (
            *self._path.glob("*.lock"),
            *self._path.glob("refs/**/*.lock"),
        ):  # only one runner holds the folder
            stale.unlink(missing_ok=True)
        # A commit goes on record before the branch moves, so a crash between the two is made good here.
        if last_banked and self._git("rev-list", "-1", last_banked, "^HEAD"):
            self.advance(last_banked)

    @property
    def head(self) -> str:
        return self._git("rev-parse", "HEAD")

    @property
    def fixture_as_last_seen(self) -> str:
        return self._git("rev-parse", _FIXTURE_REF)

    def tree_of(self, folder: Path, tracked_in: str | None) -> str:
        """A folder's content, less what its .gitignore files leave out."""
        with self._index(tracked_in or "--empty", folder) as env:
            self._git("add", "--all", env=env)
            return self._git("write-tree", env=env)

    def tree_with(self, base: str, changed_files: Path, paths: Iterable[str], rules_in: Path) -> str:
        """`base` with these paths as they are in `changed_files`, where a missing one is deleted."""
        listed = [path for path in paths if ".git" not in path.lower().split("/")]
        with self._index(base, rules_in) as env:
            # An ignored path, such as a build's output, is no part of a draft. "./" keeps a name from being magic.
            ignored = self._git(
                *("check-ignore", "-z", "--stdin"),
                env=env | {"GIT_LITERAL_PATHSPECS": "0"},
                stdin=_lines(f"./{path}" for path in listed if not _beyond_link(rules_in, path)),
                allow=(0, 1),
            )
            kept = sorted(set(listed) - {path.removeprefix("./") for path in ignored.split("\0")})
            present = [path for path in kept if _is_file_or_link(changed_files, path)]
            env |= {"GIT_WORK_TREE": str(changed_files.resolve())}
            self._git("update-index", "--force-remove", "-z", "--stdin", env=env, stdin=_lines(kept))
            self._git("update-index", "--add", "--replace", "-z", "--stdin", env=env, stdin=_lines(present))
            return self._git("write-tree", env=env)

    def write_patch(self, base: str, tree: str, patch: Path) -> None:
        self._git("diff-tree", "-p", "--binary", "--full-index", f"--output={patch.resolve()}", base, tree)

    def merged(self, onto: str, patch: Path) -> str | None:
        """The tree after a three-way merge of the patch, or None if it conflicts."""
        if not patch.stat().st_size:
            return self._git("rev-parse", f"{onto}^{{tree}}")
        with self._index(onto, self._scratch) as env:
            try:
                self._git("apply", "--cached", "--3way", "--whitespace=nowarn", str(patch.resolve()), env=env)
                return self._git("write-tree", env=env)
            except GitError as error:
                if "No space left" in str(error):
                    raise
                return None

    def changed_paths(self, before: str, after: str) -> list[str]:
        return self._git("diff-tree", "-r", "-z", "--name-only", before, after).split("\0")[:-1]

    def update_folder(self, folder: Path, before: str, after: str) -> None:
        """Turn a copy of one state into another. Only the files that differ are touched, as a build tool expects."""
        fields = self._git("diff-tree", "-r", "-z", "--name-status", before, after).split("\0")[:-1]
        changes = dict(zip(fields[1::2], fields[::2], strict=True))
        for path in (path for path, change in changes.items() if change == "D"):
            remove(folder / path)
        with self._index(after, folder) as env:
            written = _lines(path for path, change in changes.items() if change != "D")
            self._git("checkout-index", "--force", "-z", "--stdin", env=env, stdin=written)

    def bring_history(self, folder: Path) -> None:
        """Where the tree is a repository, banked work shows as committed, or `git stash` would undo it."""
        if (folder / ".git").exists():
            git(folder, "fetch", "--quiet", "--no-auto-gc", "--update-shallow", str(self._path), "HEAD", env=_ISOLATED)
            git(folder, "reset", "--quiet", "FETCH_HEAD", env=_ISOLATED)
            (folder / ".git" / "FETCH_HEAD").unlink()

    def commit(self, tree: str, parent: str | None, message: str) -> str:
        return self._git("commit-tree", tree, *(("-p", parent) if parent else ()), stdin=message)

    def advance(self, commit: str, fixture_tree: str | None = None) -> None:
        moves = {"HEAD": commit, _FIXTURE_REF: fixture_tree}
        self._git("update-ref", "--stdin", stdin="".join(f"update {ref} {to}\n" for ref, to in moves.items() if to))

    def _create(self, fixture: Path, branch: str) -> None:
        unfinished = Bank(self._path.with_suffix(".new"), self._scratch)
        remove(unfinished._path)
        unfinished._path.mkdir()
        unfinished._git("init", "--quiet", "--bare", "--template=", f"--initial-branch={branch}")
        (unfinished._path / "info").mkdir()
        # A commit holds exactly the bytes that the gates judged.
        (unfinished._path / "info" / "attributes").write_text("* -text -filter -ident -working-tree-encoding !merge\n")
        start = head_commit(fixture) or None
        if start:
            unfinished._git("fetch", "--quiet", "--update-shallow", "--no-write-fetch-head", str(fixture), "HEAD")
        tree = unfinished.tree_of(fixture, start)
        if start is None or unfinished.changed_paths(start, tree):
            start = unfinished.commit(tree, start, "Start from the fixture\n")
        unfinished.advance(start, tree)
        unfinished._path.rename(self._path)

    @contextmanager
    def _index(self, state: str, work_tree: Path) -> Iterator[dict[str, str]]:
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            env = {"GIT_INDEX_FILE": f"{folder}/index", "GIT_WORK_TREE": str(work_tree.resolve())}
            self._git("read-tree", state, env=env)
            yield env

    def _git(
        self,
        *arguments: str,
        env: dict[str, str] | None = None,
        stdin: str = "",
        allow: tuple[int, ...] = (0,),
    ) -> str:
        env = _ISOLATED | {"GIT_DIR": str(self._path)} | (env or {})
        place = Path(env.get("GIT_WORK_TREE", self._path))
        return git(place, *arguments, env=env, stdin=stdin, allow=allow).removesuffix("\n")


def _lines(paths: Iterable[str]) -> str:
    return "".join(f"{path}\0" for path in paths)


def _beyond_link(root: Path, path: str) -> bool:
    return any((root / parent).is_symlink() for parent in Path(path).parents)


def _is_file_or_link(root: Path, path: str) -> bool:
    return not _beyond_link(root, path) and ((root / path).is_symlink() or (root / path).is_file())
