"""What a repository's manifests say: the names that it is published under, its dependencies, and its test runner."""

import hashlib
import json
import re
import tomllib
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from paircost.history.commits import History
from paircost.history.roles import LOCK_FILES
from paircost.util.files import INSTALLED
from paircost.util.json_values import as_dict

_NOT_THE_PROJECT = INSTALLED | {
    "fixtures",
    "__fixtures__",
    "testdata",
    "test",
    "tests",
    "examples",
    "_examples",
    "docs",
}
_MANIFEST = re.compile(
    r"(.*/)?(package\.json|pyproject\.toml|setup\.(py|cfg)|Pipfile|Gemfile|go\.mod|Cargo\.toml"
    r"|[^/]*requirements[^/]*\.txt|requirements/[^/]*\.txt)"
)
_SCRIPTS = ("setup", "conftest", "noxfile", "tasks", "manage", "scripts", "tools", "benchmarks")
_JS_RUNNERS = {
    "vitest": "vitest run {tests}",
    "jest": "jest {tests}",
    "mocha": "mocha {tests}",
    "ava": "ava {tests}",
    "tape": "tape {tests}",
    "node --test": "node --test {tests}",
}
_JS_INSTALLERS = {
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
    "package-lock.json": "npm ci",
    "package.json": "npm install",
}


@dataclass(frozen=True)
class Project:
    """A repository at one revision."""

    manifests: Mapping[str, str]  # the text of each manifest and lock file, by its path
    files: Collection[str]

    @classmethod
    def at(cls, history: History, revision: str) -> "Project":
        def is_manifest(path: str) -> bool:
            return _is_own(path) and bool(_MANIFEST.fullmatch(path) or PurePosixPath(path).name in LOCK_FILES)

        return cls(history.read(revision, is_manifest), history.files(revision))

    def named(self, file: str) -> dict[str, str]:
        """Return the text of each manifest with this name, by its folder."""
        paths = {PurePosixPath(path): text for path, text in self.manifests.items()}
        return {str(path.parent): text for path, text in paths.items() if path.name == file}

    @property
    def dependencies_key(self) -> str:
        """A digest that differs between two revisions if they ask for different dependencies."""
        asked = {
            path: _dependency_tables(_parsed(text, path)) if path.endswith((".json", ".toml")) else text
            for path, text in self.manifests.items()
        }
        asked |= {path: text for path, text in self.manifests.items() if PurePosixPath(path).name in LOCK_FILES}
        return hashlib.sha256(json.dumps(asked, sort_keys=True, default=str).encode()).hexdigest()

    @property
    def npm_names(self) -> set[str]:
        return {str(name) for text in self.named("package.json").values() if (name := _parsed(text).get("name"))}

    @property
    def go_modules(self) -> set[str]:
        return {
            name for text in self.named("go.mod").values() for name in re.findall(r'(?m)^module\s+"?([^\s"]+)', text)
        }

    @property
    def crates(self) -> dict[str, str]:
        """The folder of each crate, by its name."""
        packages = {at: as_dict(_parsed(text, ".toml").get("package")) for at, text in self.named("Cargo.toml").items()}
        return {str(package["name"]): folder for folder, package in packages.items() if "name" in package}

    @property
    def python_packages(self) -> dict[str, str]:
        """The folder that each top-level package or module is imported from, by its name."""
        tops = {".", *self.named("pyproject.toml"), *self.named("setup.py")}
        roots = {str(PurePosixPath(top, inner)) for top in tops for inner in (".", "src", "lib")}
        found = {}
        for path in (PurePosixPath(each) for each in self.files if each.endswith(".py") and _is_own(each)):
            module = path.parent if path.name == "__init__.py" else path.with_suffix("")
            if str(module.parent) in roots and module.name.isidentifier() and module.name not in _SCRIPTS:
                found[module.name] = str(module.parent)
        return found

    def locks(self, name: str, version: str) -> bool:
        """Return whether a lock file names this release of an npm package, which is then older than the revision."""
        pin = rf'(?<![\w.-]){re.escape(name)}(@(npm:)?|/|-|": {{\s*"version": "){re.escape(version)}(?![\w-]|\.\d)'
        return any(re.search(pin, text) for lock in LOCK_FILES for text in self.named(lock).values())

    @property
    def test_command(self) -> str | None:
        """The command that probably runs the tests, without linters or coverage."""
        if "go.mod" in self.manifests:
            return "go test ./..."
        if self._is_python:
            return "python -m pytest -q {tests}"
        if "Cargo.toml" in self.manifests:
            return "cargo test --workspace"
        package = _parsed(self.manifests.get("package.json", ""))
        scripts = as_dict(package.get("scripts"))
        for text in (str(scripts.get("test")), json.dumps(scripts), " ".join(as_dict(package.get("devDependencies")))):
            for runner, command in _JS_RUNNERS.items():
                if re.search(rf"(?<![\w@/-]){runner}(?![\w/-])", text):
                    return command
        return "npm test" if "test" in scripts else None

    @property
    def prepare_command(self) -> str | None:
        """The command that probably installs the dependencies, where paircost does not fetch them itself."""
        if self._is_python:
            return "pip install -e . pytest"
        return next((command for file, command in _JS_INSTALLERS.items() if file in self.manifests), None)

    @property
    def _is_python(self) -> bool:
        return not {"pyproject.toml", "setup.py", "setup.cfg", "requirements.txt"}.isdisjoint(self.manifests)


def _is_own(path: str) -> bool:
    return _NOT_THE_PROJECT.isdisjoint(path.split("/")[:-1])


def _parsed(text: str, name: str = ".json") -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        return as_dict(tomllib.loads(text) if name.endswith(".toml") else json.loads(text))
    return {}


def _dependency_tables(table: Mapping[str, Any]) -> dict[str, Any]:
    inner = {key: _dependency_tables(value) for key, value in table.items() if isinstance(value, dict)}
    own = {key: value for key, value in table.items() if "dependenc" in key.lower()}
    return {key: value for key, value in (inner | own).items() if value}
