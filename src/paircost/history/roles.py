"""Which of a repository's files judge the work, and which are the work."""

import re
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from pathspec import GitIgnoreSpec

from paircost.errors import BadInputError
from paircost.history.commits import Change
from paircost.trial.delivery import rust_tests
from paircost.trial.delivery.decision import TEST_RUNNER_FILES

_TEST_NAMES = (
    *("test_*.*", "*_test.*", "*-test.*", "*.test.*", "*_spec.*", "*.spec.*", "*Test.*", "*Tests.*"),
    *("test.*", "tests.*", "*.test-d.*", "*.snap"),
)
_TEST_FOLDERS = (
    *("test", "tests", "/spec", "/testing"),
    *("__tests__", "__mocks__", "__snapshots__", "testdata", "test_data", "fixtures", "__fixtures__"),
)
# These come from the commit, so `deliver` leaves them out whole.
_RUNNER_FILES = [pattern for pattern in TEST_RUNNER_FILES if not pattern.startswith("!")]
LOCK_FILES = (
    *("package-lock.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "uv.lock", "poetry.lock", "pdm.lock"),
    *("Pipfile.lock", "Gemfile.lock", "composer.lock", "go.sum", "Cargo.lock"),
)
_SETTINGS = (
    *("package.json", "pnpm-workspace.yaml", "pyproject.toml", "setup.cfg", "tox.ini", "noxfile.py"),
    *("go.mod", "Cargo.toml", *LOCK_FILES),
)
_READ_BY = {"make": "/Makefile", "rake": "/Rakefile", "just": "/justfile"}
_PROSE = GitIgnoreSpec.from_lines(
    ["*.md", "*.rst", "/docs/", "/doc/", "/.*", "CHANGE*", "HISTORY*", "NEWS*", "LICEN[CS]E*", "AUTHORS*", "README*"]
)
_NAMED_AS_A_TEST = GitIgnoreSpec.from_lines(_TEST_NAMES)
_SUPPORT = GitIgnoreSpec.from_lines(["conftest.py", "__init__.py", "*helper*", "support/"])
_NOT_RUN = GitIgnoreSpec.from_lines(["fixtures/", "__fixtures__/", "testdata/", "*.test-d.*"])
_PROGRAM_SUFFIXES = {".py", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx", ".rb", ".sh", ".bats", ".php", ".t"}
SOURCE_SUFFIXES = (
    *sorted(_PROGRAM_SUFFIXES),
    *(".pyi", ".mts", ".cts", ".go", ".rs", ".java", ".kt", ".cs", ".swift", ".c", ".h", ".cc", ".cpp"),
)
_SNAPSHOT = re.compile(r"__snapshots__/(.*)\.snap$")
IMPORT_LINE = re.compile(r"(?:import|from|use|package|extern crate)\b|.*\b(?:require|import)\(|.*\bfrom ['\"]")


@dataclass(frozen=True)
class FileSplit:
    """A commit's changes, by their role. A Rust file can be in `tests` and in `code`, with that part of its text."""

    tests: list[Change]
    judges: list[Change]  # whole files that come from the commit: tests, their data, and their runner's settings
    code: list[Change]
    prose: list[Change]

    @property
    def inline_tests(self) -> list[Change]:
        return [change for change in self.tests if change not in self.judges]

    @property
    def solution(self) -> list[Change]:
        return [*self.code, *self.inline_tests]

    @property
    def tests_to_run(self) -> list[str]:
        """The changed files, or Go packages, that a test runner can be given by name."""
        present = list(dict.fromkeys(_SNAPSHOT.sub(r"\1", change.path) for change in self.tests if change.blob))
        if packages := {str(PurePosixPath(path).parent) for path in present if path.endswith("_test.go")}:
            return sorted(packages)
        programs = [path for path in present if PurePosixPath(path).suffix in _PROGRAM_SUFFIXES]
        programs = [path for path in programs if not _NOT_RUN.match_file(path)]
        named = [path for path in programs if _NAMED_AS_A_TEST.match_file(PurePosixPath(path).name)]
        return named or [path for path in programs if not _SUPPORT.match_file(path)]


class Roles:
    """Sorts files into those that judge, which come from the commit and are never delivered, and the work."""

    def __init__(self, test_patterns: Sequence[str], test_command: str, dependencies: Sequence[str]) -> None:
        if wrong := [pattern for pattern in test_patterns if not re.fullmatch(r"[^!#\s].*[^\\]|\w", pattern)]:
            raise BadInputError(f"--test-path: {wrong[0]!r} must be a gitignore-style pattern, and not a negated one.")
        trees, names = (test_patterns, ()) if test_patterns else (_TEST_FOLDERS, _TEST_NAMES)
        runner = [*_RUNNER_FILES, *_SETTINGS, *_files_run(test_command)]
        installed = [f"/{re.sub(r'[][*?]', '?', path)}" for path in dependencies]
        self._not_tests = GitIgnoreSpec.from_lines(_all_but(trees, names))
        self.deliver = _all_but([*trees, *installed, "/.git"], [*names, *runner])
        self._delivered = GitIgnoreSpec.from_lines(self.deliver)

    def is_code(self, path: str) -> bool:
        return self._delivered.match_file(path) and not _PROSE.match_file(path)

    def is_test(self, path: str) -> bool:
        return not self._not_tests.match_file(path)

    def split(
        self, changes: Sequence[Change], old_files: Collection[str] = (), submodules: Sequence[str] = ()
    ) -> FileSplit:
        """Sort a commit's changes. `old_files` are the paths in its parent."""
        others = tuple(f"{path}/" for path in submodules)
        work = [each for each in changes if self._delivered.match_file(each.path) and not each.path.startswith(others)]
        tests = [change for change in changes if self.is_test(change.path)]
        code = []
        for change in (each for each in work if self.is_code(each.path)):
            if change.path.endswith(".rs"):
                (old_code, old_tests), (new_code, new_tests) = map(rust_tests.split, (change.before, change.after))
                if change.blob and old_tests.split() != new_tests.split():
                    tests.append(replace(change, before=old_tests, after=new_tests))
                    if old_code.split() == new_code.split():
                        continue
                code.append(replace(change, before=old_code, after=new_code))
            else:
                code.append(change)
        data = _test_data(work, tests, code, old_files)
        delivered = {change.path for change in work} - data
        return FileSplit(
            tests=tests,
            judges=[change for change in changes if change.path not in delivered],
            code=[change for change in code if change.path not in data],
            prose=[change for change in work if not self.is_code(change.path)],
        )


def _test_data(work: list[Change], tests: list[Change], code: list[Change], old_files: Collection[str]) -> set[str]:
    """Return the paths that come with a change of source code, and that only the tests name or that are binary."""
    lines = (line.strip() for change in tests for line in change.after.splitlines())
    in_tests = "\n".join(line for line in lines if not IMPORT_LINE.match(line))
    sources = [change for change in code if change.path.endswith(SOURCE_SUFFIXES)]

    def is_data(change: Change) -> bool:
        path = PurePosixPath(change.path)
        folders = {f"{folder}/": folder.name for folder in path.parents[:-1] if not change.old_blob}
        names = [name for folder, name in folders.items() if not any(old.startswith(folder) for old in old_files)]
        if not change.path.endswith(SOURCE_SUFFIXES):
            names.append(path.name)
        elif change.old_blob:
            return False
        for name in map(re.escape, names):
            named = re.search(rf"""["'`/]{name}["'`/]""", in_tests)
            beside = (each.after for each in sources if not re.search(rf"(^|/){name}/", each.path))
            if named and not any(re.search(rf"\b{name}\b", text) for text in beside):
                return True
        return "\0" in change.after

    data = {change.path for change in work if change.blob and is_data(change)}
    data -= {change.path for change in tests}
    return data if any(change.path not in data for change in sources) else set()


def _all_but(trees: Sequence[str], files: Sequence[str]) -> list[str]:
    """Return patterns for all other paths. Negating a folder does not negate its content, so each takes two lines."""
    lines = ["**/*"]  # a bare `*` would name the tests and what starts them, and so lift their default guard
    for pattern in (each.removesuffix("/") for each in (*trees, *(each for each in files if each.endswith("/")))):
        lines += [f"!{pattern}", f"!{'' if '/' in pattern else '**/'}{pattern}/**"]
    return list(dict.fromkeys([*lines, *(f"!{each}" for each in files if not each.endswith("/"))]))


def _files_run(command: str) -> list[str]:
    """Return patterns for the repository's own scripts that start the tests."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError as error:
        raise BadInputError(f"--test: {error}.") from None
    scripts = [word for word in words if re.fullmatch(r"\./[\w./-]*\w|\w[\w./-]*\.(sh|bash|py|[cm]?js|rb)", word)]
    # After a first word, `./lib` is more likely a folder of code to test than a script.
    scripts = [word for word in scripts if word == words[0] or PurePosixPath(word).suffix]
    return [*(f"/{word.removeprefix('./')}" for word in scripts), *(_READ_BY[w] for w in words if w in _READ_BY)]
