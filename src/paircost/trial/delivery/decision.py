"""Which of an agent's changes reach the gates. The tests, and what starts them, stay as they were."""

import json
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache, partial
from pathlib import Path

from pathspec import GitIgnoreSpec

from paircost.plan.tasks import Task
from paircost.record.folder import TrialFolder
from paircost.trial.delivery import mixed_files, rust_tests
from paircost.trial.delivery.test_commands import MAKEFILES, GateCommands
from paircost.trial.workspace.changes import Changes
from paircost.util.file_trees import is_real_folder, place
from paircost.util.files import walk

# Files through which work can switch tests off, or stand in for their runner, without touching them.
TEST_RUNNER_FILES = (
    *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", "sitecustomize.py", "usercustomize.py"),
    *("/pytest.py", "/pytest/", "/unittest.py", "/unittest/"),
    *("jest.config.*", "vitest.config.*", ".mocharc.*", ".npmrc", ".rspec"),
    *("!**/site-packages/**", "!**/node_modules/**"),
)
_TEST_SETTINGS = re.compile(
    r"(^|/)(conftest\.py|\.?pytest\.(ini|toml)|(site|user)customize(\.py|/.*)|tox\.(ini|toml)|noxfile\.py|\.coveragerc"
    r"|(jest|vitest|ava|karma|playwright)\.(config|conf|workspace|setup)\..+|\.mocharc\..+|\.(npm|yarn|tap)rc(\.yml)?"
    r"|\.rspec|phpunit\.xml(\.dist)?|\.cargo/config(\.toml)?|\.mvn/maven\.config)$"
)
_STANDS_IN_FOR_THE_RUNNER = re.compile(r"((src|tests?)/)?(_?pytest|unittest)(\.pyc?$|(?=/))")
_CODE = r"\.(py|[cm]?[jt]sx?|rb|go|rs|java|kt|scala|cs|php|swift|exs?|dart|lua|sh|bats|pl|c|cc|cpp)$"
_TEST_NAME = re.compile(rf"(^|/)(test[_-][^/]*|tests?|[^/]*([._-](test|spec)|[a-z\d]Test)s?|[^/]*\.test-d){_CODE}")
_TEST_FOLDER = re.compile(
    rf"(^|/)([Tt]ests?|__tests__|__snapshots__|__mocks__|test_?data)/|(^|/)spec/.*{_CODE}|\.snap$"
    r"|(?<![a-z])(expected|golden)s?(/|$|([._-][^/]*)?\.(txt|out|jsonl?|[ct]sv|ya?ml|xml|html|ini|log|bin|png)$)"
)
_TAKES_OVER_THE_RUN = re.compile(r"(?m)^(func TestMain\(|def load_tests\(|pytest_plugins\b)")
_TEST_WORD = re.compile(r"(?<![a-z])(test|spec|snap|mock|expected|golden)|Test")
_INSTALLED = ("node_modules", "site-packages", "target", ".git", ".venv", ".tox")
_BUILD_FILES = ("Cargo.toml", "pom.xml", "build.gradle", "build.gradle.kts", "CMakeLists.txt")
_READ_BY = {
    "make": (*MAKEFILES, "*.mk"),
    "rake": ("Rakefile",),
    "just": ("justfile", "Justfile"),
    "tsc": ("tsconfig*.json",),
}


@dataclass
class Delivery:
    """The changes that reach the gates, and those that are kept from them."""

    paths: set[str]
    withheld: list[str] = field(default_factory=list)  # the changes to tests and what starts them, whole or in part
    restored: dict[str, str] = field(default_factory=dict)  # the text of each file that is delivered in part

    def write_restored(self, folder: TrialFolder, root: Path) -> None:
        for name, text in self.restored.items():
            place(folder.changed_files, root, name)
            (root / name).write_bytes(os.fsencode(text))


def delivery(task: Task, tree: Path | None, folder: TrialFolder) -> Delivery:
    """Decide on a trial's saved changes. `tree` is what the agent started with."""
    changes: Changes = json.loads(folder.change_list.read_bytes())
    paths = set(filter(within_deliver(task), changes))
    if not task.guards_tests:
        settings = [name for name in changes if (task.oracle or task.deliver) and _matcher(*TEST_RUNNER_FILES)(name)]
        paths -= set() if task.deliver else set(settings)
        return Delivery(paths, [name for name in settings if name not in paths])
    guard = _TestGuard(task, tree, folder.changed_files, changes)
    kept = {name: guard.text_to_deliver(name) for name in changes if not (name in paths and deliver_names(task, name))}
    restored = {name: text for name, text in kept.items() if isinstance(text, str)}
    whole = {name for name, text in kept.items() if text is False}
    whole |= guard.dependants(whole, kept.keys() & paths)
    return Delivery(
        paths - whole, sorted({*whole, *restored}), {name: restored[name] for name in restored.keys() & paths - whole}
    )


def within_deliver(task: Task) -> Callable[[str], bool]:
    """Return a test of whether the task's `deliver` takes in a path."""
    return _matcher(*task.deliver) if task.deliver else lambda _name: True


def deliver_names(task: Task, path: str) -> bool:
    """Return whether a pattern of `deliver` is meant for this test or setting. `src/` and `*.py` only take it in."""
    for pattern in task.deliver or ():
        last = pattern.rpartition("/")[2]
        by_name = fnmatchcase(Path(path).name, last) and not re.fullmatch(r"\*+(\.(?!mk$)[^.]+)?", last)
        if (pattern in ("*", "**") or by_name or _TEST_WORD.search(pattern)) and _matcher(pattern)(path):
            return True
    return False


def is_test(path: str) -> bool:
    return bool(_TEST_NAME.search(path) or _TEST_FOLDER.search(path)) and not _is_installed(path)


class _TestGuard:
    """Decides, change by change, what would alter the tests or how they are run."""

    def __init__(self, task: Task, tree: Path | None, saved: Path, changes: Changes) -> None:
        self._task, self._tree, self._saved, self._changes = task, tree, saved, changes

    def text_to_deliver(self, name: str) -> str | bool:
        """Return True for all of a change, False for none of it, or else the file's text with its tests put back."""
        is_new = self._changes[name] == "added"
        if _is_installed(name):
            return not self._is_installed_runner(name, is_new=is_new)
        if self._is_folder(name):
            return True
        if _TEST_SETTINGS.search(name) or self._configures_a_gate(name):
            return self._adds_sources(name) or (is_new and not self._would_change_the_tests(name))
        if (module := _STANDS_IN_FOR_THE_RUNNER.match(name)) and not (self._tree and (self._tree / module[0]).exists()):
            return False
        if is_test(name) and is_new:
            return not (_TAKES_OVER_THE_RUN.search(self._after(name) or "") and self._has_tests)
        if not is_new and (is_test(name) or self._commands.names(name)):
            return False
        try:
            return self._with_tests_put_back(name)
        except (ValueError, RecursionError):
            return False

    def dependants(self, withheld: set[str], delivered: set[str]) -> set[str]:
        """Return the changes that cannot be applied, or cannot work, without the withheld ones."""
        if not withheld:
            return set()
        holders = {
            str(parent) for name in withheld if self._changes[name] == "deleted" for parent in Path(name).parents
        }
        found = {name for name in delivered & holders if self._changes[name] == "modified"}
        found |= {name for name in delivered if not withheld.isdisjoint(map(str, Path(name).parents))}
        # A new test may be an old one that was moved, or may need a new helper or fixture.
        if any(self._changes[name] == "deleted" or not _TEST_NAME.search(name) for name in withheld):
            new = (name for name in delivered if self._changes[name] == "added" and not self._is_folder(name))
            found |= {name for name in new if is_test(name) and name not in self._gate_words}
        return found

    @cached_property
    def _commands(self) -> GateCommands:
        return GateCommands(self._task.judges, self._tree)

    @cached_property
    def _has_tests(self) -> bool:
        task = self._task
        if (
            task.oracle
            or task.gate_scripts
            or any(_TEST_WORD.search(word) for word in self._gate_words if word[0] == "/" and "." in Path(word).name)
        ):
            return True
        return bool(self._tree) and any(is_test(name) for name, _status in walk(str(self._tree), _INSTALLED))

    @cached_property
    def _gate_words(self) -> set[str]:
        return {os.path.normpath(word) for gate in self._task.judges for each in gate.commands for word in each.words}

    def _is_folder(self, name: str) -> bool:
        if self._changes[name] == "added":
            return is_real_folder(self._saved / name)
        return bool(self._tree and is_real_folder(self._tree / name))

    def _configures_a_gate(self, name: str) -> bool:
        file = name.rpartition("/")[2]
        readers = {program for program, names in _READ_BY.items() if any(fnmatchcase(file, each) for each in names)}
        own = re.fullmatch(r"\.?([\w-]+?)(\.ini|\.toml|\.config\.\w+)|\.([\w-]+?)(rc(\.\w+)?|ignore|\.ya?ml)", file)
        if own and name not in self._gate_words:
            readers |= {own[1] or own[3]} - {"git", "docker"}
        return bool(readers and readers & self._commands.programs)

    def _would_change_the_tests(self, new: str) -> bool:
        """Return whether a new settings file would. Where there are no tests to switch off, it is the work."""
        if Path(new).name in MAKEFILES:
            return bool(self._tree) and any(Path(str(self._tree), new).with_name(each).exists() for each in MAKEFILES)
        return self._has_tests

    def _adds_sources(self, name: str) -> bool:
        if Path(name).name not in MAKEFILES or not ((before := self._before(name)) and (after := self._after(name))):
            return False
        return mixed_files.only_adds_sources(
            before, after, [each for each, how in self._changes.items() if how == "added"]
        )

    def _is_installed_runner(self, name: str, *, is_new: bool) -> bool:
        """Return whether an install changed the test runner, or put its own `node` first on PATH."""
        found = re.search(r"(?:node_modules/\.bin|\.venv/bin|node_modules|site-packages)/_?([\w-]+)(?:/|$)", name)
        if not found or found[1] not in self._commands.programs:
            return False
        return bool(re.search(r"/\.bin/(node|sh|npm)$", name)) if is_new else not self._is_folder(name)

    def _with_tests_put_back(self, name: str) -> str | bool:
        restore = self._restorer(Path(name).name)
        if restore is None or (self._changes[name] == "added" and (name.endswith(".rs") or not self._has_tests)):
            return True
        before, after = self._before(name) or "", self._after(name)
        if after is None:  # it is gone, a link, or too large to read
            is_removed_source = name.endswith(".rs") and self._changes[name] == "deleted"
            empty = "{}" if name.endswith(".json") else ""
            is_unread = self._changes[name] != "deleted" and not name.endswith(".rs")
            return is_removed_source or (not is_unread and restore(before, empty) == empty)
        restored = restore(before, after)
        return restored == after or (restored != before and restored)

    def _restorer(self, file: str) -> Callable[[str, str], str] | None:
        if file == "package.json":
            programs, is_run = self._commands.programs, self._commands.runs_package_script
            return partial(mixed_files.restore_package, programs=programs, is_run=is_run)
        if file in ("pyproject.toml", "setup.cfg"):
            return partial(mixed_files.restore_tables, programs=self._commands.programs, is_toml=file.endswith(".toml"))
        if file.endswith(".rs"):
            return rust_tests.restore
        return mixed_files.keep_test_switches if file in _BUILD_FILES else None

    def _before(self, name: str) -> str | None:
        return mixed_files.text_of(self._tree / name) if self._tree else None

    def _after(self, name: str) -> str | None:
        return None if self._changes[name] == "deleted" else mixed_files.text_of(self._saved / name)


def touch(root: Path, names: Iterable[str]) -> None:
    """Mark files as new, or a build tool would trust what the agent built from its own versions of them."""
    for name in names:
        if (path := root / name).resolve() == root.resolve() / name and path.is_file():
            path.touch()


def _is_installed(path: str) -> bool:
    return any(folder in _INSTALLED for folder in path.split("/")[:-1])


@lru_cache
def _matcher(*patterns: str) -> Callable[[str], bool]:
    return GitIgnoreSpec.from_lines(patterns).match_file
