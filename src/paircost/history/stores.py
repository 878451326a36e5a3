"""Go's modules and Rust's crates for a whole pool, with build caches that hold nothing of the project's code."""

import asyncio
import os
import re
import secrets
import shutil
import sys
import tomllib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from paircost.errors import BadInputError
from paircost.history.commits import Commit, History
from paircost.history.copies import Copies, Lookalike
from paircost.history.dependencies import run_installer
from paircost.history.project import Project
from paircost.trial.process.commands import Command, countdown
from paircost.trial.resources import TrialResources
from paircost.trial.sandbox.base import SandboxSpec
from paircost.trial.sandbox.toolchains import GO_CACHE, HOME_FILES
from paircost.trial.workspace.working_copy import WORK
from paircost.trial.workspace.workspace import Workspace
from paircost.util.file_trees import copy_tree, remove
from paircost.util.threads import in_thread
from paircost.util.toml_file import toml_value

_FOLDER = "toolchains"
_WARM_TIMEOUT_S = 3600
_GO_SETTINGS = "Library/Application Support/go/env" if sys.platform == "darwin" else ".config/go/env"
_GO_FLAGS = re.compile(r"(?<!\S)-(?:race|trimpath|cover|tags[= ]\S+)(?!\S)")
_CARGO_FLAGS = re.compile(r"(?<!\S)--(?:release|workspace|all|all-features|no-default-features|features[= ]\S+)(?!\S)")
_CARGO_BUILD = ".cache/cargo-build"
# With a cache of its own, since `go list` stores an index of the project's files.
_GO_IMPORTS = """GOCACHE="$TMPDIR/list" go list -e -f '{{join .Imports "\\n"}}
{{join .TestImports "\\n"}}
{{join .XTestImports "\\n"}}' ./..."""


class Stores:
    """Fetches what each commit's go.mod or Cargo.toml asks for into one folder, which trials read offline."""

    def __init__(
        self, history: History, project: Project, copies: Copies, test: str, shared: Path, resources: TrialResources
    ) -> None:
        self._history, self._project, self._copies, self._test = history, project, copies, test
        self._resources, self._folder = resources, shared / _FOLDER
        self._home, self._modules, self._crates = (self._folder / name for name in (HOME_FILES, "go", "crates"))
        self._go, self._cargo = self._uses("go", "go.mod"), self._uses("cargo", "Cargo.toml")
        self._faults: dict[str, list[str]] = {}  # of each fetch, by what it was asked for
        self._sources: dict[str, object] = {}
        self._patched: dict[str, object] = {}
        self._one_at_a_time = asyncio.Lock()
        self.folders = [_FOLDER] if self._go or self._cargo else []
        self.lookalikes: list[Lookalike] = []

    async def start(self, note: Callable[[str], None]) -> None:
        """Fetch the newest commit's dependencies, and compile them once for all trials."""
        if not self.folders:
            return
        note("Fetching and compiling the dependencies.")
        self._home.mkdir(parents=True)
        if self._go:
            self._write_setting(_GO_SETTINGS, f"GOMODCACHE={self._modules}\nGOPROXY=off\nGOTOOLCHAIN=local\n")
        for fault in await self._fetch("HEAD"):
            note(" ".join(fault.split()))
        if self._go:
            await self._warm_go()
        if self._cargo and self._sources:
            await self._warm_cargo()

    async def fetch_for(self, commit: Commit) -> list[str]:
        """Fetch what a commit and its parent need. Return what went wrong."""
        return [fault for each in (commit.parent, commit.id) if self.folders for fault in await self._fetch(each)]

    def _uses(self, program: str, manifest: str) -> bool:
        folders = self._project.named(manifest)
        return bool(("." in folders or (folders and re.search(rf"\b{program} ", self._test))) and shutil.which(program))

    async def _fetch(self, revision: str) -> list[str]:
        project = await in_thread(lambda: Project.at(self._history, revision))
        async with self._one_at_a_time:
            if (key := project.dependencies_key) not in self._faults:
                tree, faults = self._resources.scratch / "fetch" / WORK, []
                known = self._packages()
                try:
                    await in_thread(lambda: self._history.write_files(revision, tree))
                    if self._go:
                        await self._fetch_modules(tree, project)
                    if self._cargo:
                        await self._fetch_crates(tree, project)
                except BadInputError as error:
                    faults.append(str(error))
                finally:
                    await in_thread(lambda: remove(tree.parent))
                await in_thread(self._screen, self._packages() - known)
                self._faults[key] = faults
        return self._faults[key]

    def _packages(self) -> set[Path]:
        modules = set[Path]()
        for folder, inner, _files in os.walk(self._modules):
            modules |= {Path(folder, name) for name in inner if "@v" in name and name != "@v"}
            inner[:] = [name for name in inner if "@v" not in name]
        return modules | set(self._crates.glob("*"))

    def _screen(self, packages: set[Path]) -> None:
        """Remove the project's own releases and Go's archives, and look for its code in the rest."""
        own = {re.sub(r"/v\d+$", "", name).lower() for name in self._project.go_modules}
        for archive in self._modules.glob("cache/download/**/*.zip"):
            remove(archive)
        remove(self._modules / "cache" / "vcs")
        for package in packages:
            name = str(package).removeprefix(f"{self._modules}/").replace("!", "")
            if re.sub(r"(/v\d+)?@v.*", "", name) in own:
                remove(package)
            else:
                self.lookalikes += self._copies.lookalikes_in(package)

    async def _run(self, argv: Sequence[str], tree: Path, env: Mapping[str, str]) -> str:
        return await run_installer(" ".join(argv[:3]), argv, tree, env, self._resources.supervisors)

    async def _fetch_modules(self, tree: Path, project: Project) -> None:
        for folder, text in project.named("go.mod").items():
            if "require" in text and not (tree / folder / "vendor").exists():
                env = {"GOTOOLCHAIN": "local", "GOWORK": "off"}
                cache, proxy = (await self._run(["go", "env", "GOMODCACHE", "GOPROXY"], tree, env)).splitlines()
                env |= {"GOMODCACHE": str(self._modules), "GOFLAGS": "-modcacherw"}
                env["GOPROXY"] = f"{Path(cache, 'cache', 'download').as_uri()},{proxy}"  # the user's own copies first
                await self._run(["go", "mod", "download"], tree / folder, env)

    async def _fetch_crates(self, tree: Path, project: Project) -> None:
        fetched, env = tree.with_name("crates"), {"RUSTUP_AUTO_INSTALL": "0"}
        try:
            for manifest in _outermost(project, "Cargo.toml"):
                argv = ["cargo", "vendor", "--versioned-dirs", "--respect-source-config", "--no-delete", str(fetched)]
                argv += ["--manifest-path", f"{manifest}/Cargo.toml"]
                try:
                    settings = await self._run([*argv, "--offline"], tree, env)
                except BadInputError:
                    settings = await self._run(argv, tree, env)
                self._sources |= tomllib.loads(settings).get("source", {})
            self._crates.mkdir(exist_ok=True)
            await in_thread(self._add_crates, fetched, project)
        finally:
            self._write_cargo_settings()

    def _add_crates(self, fetched: Path, project: Project) -> None:
        for crate in fetched.glob("*"):
            if (name := re.sub(r"-\d+\.\d+\.\d.*", "", crate.name)) in project.crates:
                # What depends on a release of the project gets the trial's own code.
                self._patched[name] = {"path": f"../{WORK}/{project.crates[name]}"}
            elif not (self._crates / crate.name).exists():
                copy_tree(crate, self._folder / "new")
                (self._folder / "new").rename(self._crates / crate.name)  # other commits are being built meanwhile

    def _write_cargo_settings(self) -> None:
        settings: dict[str, object] = {"net": {"offline": True}}
        settings["build"] = {"build-dir": f"{{cargo-cache-home}}/../{_CARGO_BUILD}"}
        if self._sources:
            settings["source"] = self._sources | {"vendored-sources": {"directory": str(self._crates)}}
        if self._patched:
            settings["patch"] = {"crates-io": self._patched}
        self._write_setting(".cargo/config.toml", "".join(f"{k} = {toml_value(v)}\n" for k, v in settings.items()))

    def _write_setting(self, name: str, text: str) -> None:
        (self._home / name).parent.mkdir(parents=True, exist_ok=True)
        (self._folder / "setting").write_bytes(os.fsencode(text))
        (self._folder / "setting").replace(self._home / name)

    async def _warm_go(self) -> None:
        """Test an empty package that imports all that the project does, with the project's own files removed."""
        workspace, flags = await self._workspace(), " ".join(_GO_FLAGS.findall(self._test))
        own = tuple(f"{name}/" for name in self._project.go_modules)
        for folder in self._project.named("go.mod"):
            top = workspace.work / folder
            listed = (await self._confined(workspace, top, _GO_IMPORTS)).split()
            imports = {name for name in listed if not f"{name}/".startswith(own) and name != "C"} | {"fmt"}
            (package := top / "paircost_warm").mkdir(exist_ok=True)
            lines = ["package warm", 'import "testing"', *(f'import _ "{name}"' for name in sorted(imports))]
            (package / "warm_test.go").write_text("\n".join([*lines, "func TestNothing(t *testing.T) {}\n"]))
        for source in list(workspace.work.rglob("*.go")):
            if {"vendor", "paircost_warm"}.isdisjoint(source.relative_to(workspace.work).parts):
                remove(source)
        for folder in self._project.named("go.mod"):
            await self._confined(workspace, workspace.work / folder, f"go test {flags} ./paircost_warm")
        await in_thread(self._keep_go_cache, workspace.home / GO_CACHE)
        await in_thread(lambda: remove(workspace.root))

    def _keep_go_cache(self, cache: Path) -> None:
        """Give each home its own index, and links to the compiled files, which Go never changes."""
        compiled = self._folder / "go-build"
        compiled.mkdir()
        for entry in cache.glob("*/*-[ad]"):
            (target := self._home / GO_CACHE / entry.parent.name / entry.name).parent.mkdir(parents=True, exist_ok=True)
            if entry.name.endswith("-d"):
                target.symlink_to(shutil.move(entry, compiled))
            else:
                shutil.move(entry, target)

    async def _warm_cargo(self) -> None:
        """Build the project with each of its source files emptied, and keep what was made of other crates."""
        workspace, flags = await self._workspace(), " ".join(_CARGO_FLAGS.findall(self._test))
        for source in list(workspace.work.rglob("*.rs")):
            if "vendor" not in source.relative_to(workspace.work).parts:
                remove(source)
                source.write_text("fn main() {}\n")
        for folder in _outermost(self._project, "Cargo.toml"):
            await self._confined(workspace, workspace.work / folder, f"cargo build --tests --keep-going {flags}")
        if (built := workspace.home / _CARGO_BUILD).is_dir():
            names = "|".join(re.escape(name).replace("\\-", "[-_]") for name in self._project.crates)
            for made in list(built.glob("*/*/*")):  # or cargo would take the empty crates for the trial's own
                if made.parent.name == "incremental" or re.fullmatch(
                    rf"(lib)?({names})(-[0-9a-f]+(\..*)?)?", made.name
                ):
                    remove(made)
            await in_thread(lambda: copy_tree(built, self._home / _CARGO_BUILD))
        await in_thread(lambda: remove(workspace.root))

    async def _workspace(self) -> Workspace:
        """Return a trial's folders, since what a compiler caches depends on its environment."""
        toolchains = self._resources.toolchains.with_dependencies([self._folder])
        workspace = Workspace(self._resources.scratch / "warm", None, toolchains=toolchains)
        await in_thread(workspace.create)
        workspace.work.rmdir()
        await in_thread(lambda: self._history.write_files("HEAD", workspace.work))
        return workspace

    async def _confined(self, workspace: Workspace, folder: Path, script: str) -> str:
        """Run a step of warming, and return its output. If it fails, trials only compile more."""
        output, errors = (self._resources.scratch / f"{secrets.token_hex(8)}.{stream}" for stream in ("out", "err"))
        async with self._resources.sandbox.confine(SandboxSpec(workspace.root, [self._folder])) as confinement:
            env = workspace.environment() | confinement.env
            job = Command(["/bin/sh", "-c", script], folder, env, output, errors, "Warming the build cache")
            await confinement.run(self._resources.supervisors, job, countdown(_WARM_TIMEOUT_S))
        return output.read_text(errors="replace")


def _outermost(project: Project, manifest: str) -> list[str]:
    folders = project.named(manifest)
    return [folder for folder in folders if folders.keys().isdisjoint(map(str, Path(folder).parents))]
