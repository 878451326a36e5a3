"""A repository's commits, read through a throwaway clone, so that the original is never written to."""

import io
import os
import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from paircost.errors import BadInputError
from paircost.util.git import GitError, git, head_commit

# The user's settings could sign, filter or convert what is written, or run hooks on it.
_NO_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
_NOBODY = {
    f"GIT_{role}_{fact}": value
    for role in ("AUTHOR", "COMMITTER")
    for fact, value in {"NAME": "paircost", "EMAIL": "", "DATE": "2000-01-01T00:00:00Z"}.items()
}
_SUBMODULE = "160000"


@dataclass(frozen=True)
class Commit:
    """One commit that is not a merge."""

    id: str
    parent: str  # empty for the first commit, and at the edge of a shallow clone
    date: str
    message: str


@dataclass(frozen=True)
class Change:
    """What a commit did to one file."""

    path: str
    blob: str | None  # None where the commit removes the file
    lines_added: int
    lines_removed: int
    old_blob: str | None = None  # None where the commit adds the file
    before: str = ""  # these two are filled in by `History.with_texts`
    after: str = ""

    @property
    def added(self) -> list[str]:
        return _lines_beyond(self.after, self.before)

    @property
    def removed(self) -> list[str]:
        return _lines_beyond(self.before, self.after)


def _lines_beyond(text: str, other: str) -> list[str]:
    """Return the lines that a text has more often than the other, in order and without their indentation."""
    lines = [line for line in map(str.strip, text.splitlines()) if line]
    extra = Counter(lines) - Counter(map(str.strip, other.splitlines()))
    return [line for line in lines if line in extra]


def top_of(repository: Path) -> Path:
    """Return the repository's top folder. Refuse a subfolder, a bare repository, or one with no commits."""
    try:
        top = Path(git(repository, "rev-parse", "--show-toplevel").removesuffix("\n"))
    except GitError as error:
        raise BadInputError(f"{repository} must be a git repository with a work tree. {error}") from None
    if not top.samefile(repository):
        raise BadInputError(
            f"{repository} lies inside a repository. Name {top}, and start --test with `cd` if need be."
        )
    if not head_commit(top):
        raise BadInputError(f"{repository} has no commits.")
    return top


class History:
    """Reads a repository's commits from a bare clone of it. A submodule that it has checked out counts as files."""

    def __init__(self, repository: Path, clone: Path) -> None:
        self._clone = clone
        git(repository, "clone", "--quiet", "--bare", "--shared", "--template=", "--", str(repository), str(clone))
        modules = repository / git(repository, "rev-parse", "--git-path", "modules").removesuffix("\n")
        stores = [head.with_name("objects") for head in modules.rglob("HEAD")]
        stores += [repository / path / ".git" / "objects" for path in self._submodules("HEAD")]
        with (clone / "objects" / "info" / "alternates").open("ab") as alternates:
            alternates.writelines(os.fsencode(f"{store}\n") for store in stores if store.is_dir())
        self.tree = lru_cache(64)(self._tree)
        self.files = lru_cache(8)(self._files)

    def commits(self, most: int) -> list[Commit]:
        """Return commits newest first, none before its children. Merges give way to the commits that they bring in."""
        log = self._git(
            "log", "--no-merges", "--date-order", f"-{most}", "-z", "--format=%H%x00%P%x00%cs%x00%B", "HEAD"
        )
        return [Commit(*fields) for fields in zip(*[iter(log.split("\0"))] * 4, strict=False)]

    def changes(self, commit: Commit) -> list[Change]:
        fields = self._diff(commit, "-z", "--raw", "--numstat").split("\0")[:-1]
        files = len(fields) // 3  # two fields for each in the raw part, then one for each in the counts
        changes = []
        for raw, counts in zip(fields[: 2 * files : 2], fields[2 * files :], strict=True):
            old_mode, mode, old_blob, blob, status = raw.removeprefix(":").split()
            added, removed, path = counts.split("\t", 2)
            lines = [int(count) if count.isdecimal() else 0 for count in (added, removed)]
            if _SUBMODULE not in (old_mode, mode):
                change = Change(path, None if status == "D" else blob, lines[0], lines[1])
                changes.append(replace(change, old_blob=None if status == "A" else old_blob))
        return changes

    def with_texts(self, changes: Sequence[Change]) -> list[Change]:
        texts = self.texts(blob for each in changes for blob in (each.old_blob, each.blob) if blob) | {"": ""}
        return [replace(each, before=texts[each.old_blob or ""], after=texts[each.blob or ""]) for each in changes]

    def texts(self, blobs: Iterable[str]) -> dict[str, str]:
        """Return the content of each blob, by its id."""
        wanted = sorted(set(blobs))
        batch = io.BytesIO(os.fsencode(self._git("cat-file", "--batch", stdin="".join(f"{b}\n" for b in wanted))))
        texts = {}
        for blob in wanted:
            if not (size := batch.readline().split()[-1]).isdigit():
                raise GitError(f"The repository lacks the object {blob}.")
            texts[blob] = os.fsdecode(batch.read(int(size) + 1)[:-1])
        return texts

    def read(self, revision: str, wanted: Callable[[str], object]) -> dict[str, str]:
        """Return the content of a revision's wanted files, by their paths."""
        blobs = {path: blob for path, blob in self.files(revision).items() if wanted(path)}
        texts = self.texts(blobs.values())
        return {path: texts[blob] for path, blob in blobs.items()}

    def patch(self, commit: Commit, changes: Sequence[Change]) -> str:
        return self._diff(commit, "--patch", "--binary", paths=[each.path for each in changes])

    def absent(self, revision: str, texts: Iterable[str], *, whole_words: bool = False) -> list[str]:
        """Return the texts that no file of a revision holds."""
        search = ["grep", "-IlF" + "w" * whole_words, "-e"]
        return [text for text in texts if not self._git(*search, text, self.tree(revision), allow=(0, 1))]

    def submodules(self, revision: str) -> list[str]:
        return list(self._submodules(revision))

    def empty_submodules(self, revision: str) -> list[str]:
        """Return the submodules whose commit at this revision the repository does not have."""
        return list(self._submodules(self.tree(revision)))

    def clone_to(self, target: Path, revision: str) -> None:
        self._git("clone", "--quiet", "--shared", "--template=", "--no-checkout", "--", str(self._clone), str(target))
        git(target, "checkout", "--quiet", revision, "--", env=_NO_SETTINGS)

    def write_files(self, revision: str, target: Path, paths: Sequence[str] | None = None) -> None:
        """Write a revision's files. `git archive` would leave out those marked `export-ignore`, as tests often are."""
        target.mkdir(parents=True)
        with self._index(self.tree(revision), target) as env:
            if paths is None:
                self._git("checkout-index", "--all", env=env)
            else:
                self._git("checkout-index", "-z", "--stdin", env=env, stdin="".join(f"{path}\0" for path in paths))

    def _tree(self, revision: str) -> str:
        """Return a revision's tree, with each submodule that can be read replaced by its files."""
        if not (submodules := self._submodules(revision)):
            return revision
        with self._index(revision, self._clone) as env:
            for path, commit in submodules.items():
                with suppress(GitError):
                    inner = self.tree(self._git("rev-parse", "--verify", f"{commit}^{{tree}}").strip())
                    self._git("update-index", "--force-remove", "--", path, env=env)
                    self._git("read-tree", f"--prefix={path}/", inner, env=env)
            return self._git("write-tree", env=env).strip()

    def _files(self, revision: str) -> dict[str, str]:
        """Return the blob of each file, by its path."""
        return {path: blob for mode, blob, path in self._entries(self.tree(revision)) if mode != _SUBMODULE}

    def _submodules(self, revision: str) -> dict[str, str]:
        if not self._git("ls-tree", revision, ".gitmodules"):
            return {}
        return {path: commit for mode, commit, path in self._entries(revision) if mode == _SUBMODULE}

    def _entries(self, tree: str) -> Iterator[tuple[str, str, str]]:
        for entry in self._git("ls-tree", "-rz", tree).split("\0")[:-1]:
            facts, _, path = entry.partition("\t")
            mode, _kind, blob = facts.split()
            yield mode, blob, path

    @contextmanager
    def _index(self, tree: str, work_tree: Path) -> Iterator[dict[str, str]]:
        """Yield the variables for an index that holds the tree, and that no other thread uses."""
        index = self._clone / f"index-{secrets.token_hex(8)}"
        env = {"GIT_INDEX_FILE": str(index), "GIT_WORK_TREE": str(work_tree)}
        self._git("read-tree", tree, env=env)
        yield env
        index.unlink()

    def _diff(self, commit: Commit, *options: str, paths: Sequence[str] = ()) -> str:
        arguments = ["-r", "--no-renames", *options, self.tree(commit.parent), self.tree(commit.id), "--", *paths]
        return self._git("diff-tree", *arguments, env={"GIT_LITERAL_PATHSPECS": "1"})

    def _git(
        self, *arguments: str, allow: Sequence[int] = (0,), env: Mapping[str, str] | None = None, stdin: str = ""
    ) -> str:
        return git(self._clone, *arguments, allow=allow, env=_NO_SETTINGS | dict(env or {}), stdin=stdin)


def start_history(folder: Path) -> None:
    """Make the folder a repository of one commit, so that `git diff` works for an agent and tells it nothing."""

    def run(*arguments: str) -> str:
        return git(folder, *arguments, env=_NO_SETTINGS | _NOBODY).strip()

    run("init", "--quiet", "--template=", "--initial-branch=main")
    run("add", "--all", "--force")
    run("update-ref", "HEAD", run("commit-tree", "-m", "Start", run("write-tree")))
