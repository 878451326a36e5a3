"""Making a pool from a repository: each candidate is written out, and kept if its gates can be proved."""

import asyncio
import os
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import partial
from pathlib import Path

from paircost.errors import BadInputError
from paircost.history import layout
from paircost.history.candidates import Candidate, Dropped, Reason, find_candidates
from paircost.history.commits import History, top_of
from paircost.history.copies import Copies
from paircost.history.installs import Installs
from paircost.history.project import Project
from paircost.history.prover import BROKEN, CommitProver
from paircost.history.roles import SOURCE_SUFFIXES, Roles
from paircost.history.stores import Stores
from paircost.plan.schema import Limits
from paircost.trial.process.commands import Supervisors
from paircost.trial.resources import TrialResources
from paircost.trial.sandbox import working_sandbox
from paircost.trial.sandbox.base import Sandbox
from paircost.trial.workspace.scratch import scratch_folder
from paircost.trial.workspace.snapshots import Snapshots
from paircost.util.file_trees import remove
from paircost.util.threads import in_thread
from paircost.util.wording import join_truncated

MOST_BROKEN_AT_THE_START = 10
_MOST_JOBS_BY_DEFAULT = 4
_LINES_OF_OUTPUT_SHOWN = 4
_TELLS_OF_A_FAILURE = re.compile(r"FAIL|ERROR|Error\b|^error|panic|not ok|not found|Cannot find")


@dataclass(frozen=True)
class PoolRequest:
    """The options of `paircost tasks`."""

    repository: Path
    test: str | None
    out: Path | None
    prepare: str | None
    test_patterns: Sequence[str]
    count: int
    commits: int
    sandboxed: bool
    jobs: int | None = None
    keep_marked: bool = False


@dataclass
class BuiltPool:
    """The commits that were kept as tasks, and those that were dropped."""

    folder: Path
    kept: list[Candidate] = field(default_factory=list)
    marked: list[Candidate] = field(default_factory=list)  # proved, but left out; each is in `dropped` too
    dropped: list[Dropped] = field(default_factory=list)
    interrupted: bool = False
    tried: list[Reason | None] = field(default_factory=list)  # of each commit whose tests were run; None if proved

    @property
    def hopeless(self) -> bool:
        """Whether the tests broke on each of the first commits, so that trying the whole history is no use."""
        return len(self.tried) >= MOST_BROKEN_AT_THE_START and all(reason in BROKEN for reason in self.tried)


async def build_pool(request: PoolRequest, note: Callable[[str], None]) -> BuiltPool:
    """Build a pool of tasks. The folder is left with a whole pool or, if no task was proved, with the reasons."""
    repository = top_of(request.repository)
    result = BuiltPool((request.out or repository.with_name(f"{repository.name}-tasks")).resolve())
    _refuse_mistakes(request, repository, result.folder)
    existed = result.folder.exists()
    result.folder.mkdir(parents=True, exist_ok=True)
    try:
        with scratch_folder() as scratch, Supervisors() as supervisors:
            await _fill(replace(request, repository=repository), result, scratch, supervisors, note)
    finally:
        if not (result.folder / layout.PLAN).exists():
            for made in (layout.TASKS, layout.DEPENDENCIES):
                remove(result.folder / made)
            if not (existed or any(result.folder.iterdir())):
                result.folder.rmdir()
    return result


def _refuse_mistakes(request: PoolRequest, repository: Path, folder: Path) -> None:
    if request.test is not None and not request.test.strip():
        raise BadInputError("--test must be the command that runs the tests.")
    if re.search(rf"(?<![\w./-]){re.escape(str(repository))}(?![\w.-])", request.test or ""):
        raise BadInputError(f"--test names {repository}, and would test that tree. Use paths relative to its top.")
    if not layout.is_unused(folder):
        raise BadInputError(f"{folder} is not empty, and may hold prompts that you edited. Name another with --out.")


async def _fill(
    request: PoolRequest, result: BuiltPool, scratch: Path, supervisors: Supervisors, note: Callable[[str], None]
) -> None:
    history = await in_thread(lambda: History(request.repository, scratch / "history.git"))
    project = Project.at(history, "HEAD")
    test = request.test or _guess_test(project, note)
    is_code = Roles(request.test_patterns, test, []).is_code
    copies = Copies(project, history.read("HEAD", lambda path: path.endswith(SOURCE_SUFFIXES) and is_code(path)))
    if elsewhere := await in_thread(copies.on_this_machine):
        note(f"Hidden from trials, as the project is installed there: {join_truncated(map(str, elsewhere))}.")
    if empty := history.empty_submodules("HEAD"):
        note(f"Empty submodules: {join_truncated(empty)}. To fill them: git submodule update --init --recursive")
    hidden = [request.repository, *elsewhere]
    sandbox = await _sandbox([*hidden, result.folder], scratch) if request.sandboxed else Sandbox()
    resources = TrialResources(scratch, Limits(cap_usd=Decimal(1)), Snapshots(scratch, {}), supervisors, sandbox)
    shared = result.folder / layout.DEPENDENCIES
    installs = Installs(history, copies, request.repository, request.prepare, shared, resources, note)
    stores = Stores(history, project, copies, test, shared, resources)
    newest = await installs.start(project)
    await stores.start(note)
    roles = Roles(request.test_patterns, test, [*newest.entries, *(["target"] if project.crates else [])])
    hidden.append(result.folder / layout.TASKS)  # with the marked tasks, which the plan does not name
    table = partial(layout.workload_table, [*installs.folders, *stores.folders], hidden, roles.deliver, newest)
    prover = CommitProver(result.folder, history, installs, stores, test, not request.test, table, resources)
    try:
        await _keep_proved(
            find_candidates(history, history.commits(request.commits), roles), prover, result, request, note
        )
    except asyncio.CancelledError:
        result.interrupted = True
    rows = [{"commit": each.commit.id, "reason": each.reason, "detail": each.detail} for each in result.dropped]
    layout.write_table(result.folder / layout.DROPPED, layout.DROPPED_COLUMNS, rows)
    if proved := [*result.kept, *result.marked]:
        only_test = proved[0].test if len({each.test for each in proved}) == 1 else None
        unneeded = {"runner": bool(only_test), "dependencies": not installs.folders}
        columns = [column for column in proved[0].row if not unneeded.get(column)]
        for name, candidates in ((layout.TABLE, result.kept), (layout.MARKED, result.marked)):
            layout.write_table(result.folder / name, columns, [candidate.row for candidate in candidates])
        layout.write_plan(result.folder / layout.PLAN, table(only_test), request.sandboxed)
        prover.remove_all_but(proved)  # last, as it can be slow


def _guess_test(project: Project, note: Callable[[str], None]) -> str:
    if (command := project.test_command) is None:
        raise BadInputError("No test runner of Python, JavaScript, Go or Rust was found. Give its command with --test.")
    note(f'Using --test "{command}".')
    return command


async def _sandbox(hidden: Sequence[Path], scratch: Path) -> Sandbox:
    try:
        return await working_sandbox(hidden, [], scratch)
    except BadInputError as error:
        raise BadInputError(f"{error}\nFor `paircost tasks`, that is --no-sandbox.") from None


async def _keep_proved(
    candidates: Iterator[Candidate | Dropped],
    prover: CommitProver,
    result: BuiltPool,
    request: PoolRequest,
    note: Callable[[str], None],
) -> None:
    """Try several commits at once, but take their results in order, so that the newest are the ones kept."""
    # Unconfined tests would compete for ports and files.
    jobs = request.jobs or (min(_MOST_JOBS_BY_DEFAULT, os.cpu_count() or 1) if request.sandboxed else 1)
    slots = asyncio.Semaphore(jobs)
    waiting = deque[Dropped | asyncio.Task[Candidate | Dropped]]()

    def under_way() -> list[asyncio.Task[Candidate | Dropped]]:
        return [each for each in waiting if not isinstance(each, Dropped)]

    async def prove(candidate: Candidate) -> Candidate | Dropped:
        async with slots:
            return await prover.prove(candidate)

    try:
        while len(result.kept) < request.count and not result.hopeless:
            most = min(2 * jobs - 1, max(jobs, request.count - len(result.kept)))  # one slow commit idles no slot
            while len(under_way()) < most and (found := await in_thread(lambda: next(candidates, None))):
                waiting.append(found if isinstance(found, Dropped) else asyncio.create_task(prove(found)))
            while waiting and isinstance(waiting[0], Dropped):
                result.dropped.append(waiting[0])
                waiting.popleft()
            if not waiting:
                return
            _record(await under_way()[0], result, request, note)
            waiting.popleft()
    finally:
        for task in under_way():
            task.cancel()
        await asyncio.gather(*under_way(), return_exceptions=True)


def _record(tried: Candidate | Dropped, result: BuiltPool, request: PoolRequest, note: Callable[[str], None]) -> None:
    subject = tried.commit.message.partition("\n")[0]
    name = f"{tried.commit.id[:8]} {subject[:40]}"
    result.tried.append(tried.reason if isinstance(tried, Dropped) else None)
    if isinstance(tried, Dropped):
        result.dropped.append(tried)
        note(f"{name}: dropped, {tried.reason}")
        lines = [" ".join(line.split()) for line in tried.detail.splitlines() if line.strip()]
        for line in (list(filter(_TELLS_OF_A_FAILURE.search, lines)) or lines)[-_LINES_OF_OUTPUT_SHOWN:]:
            note(f"    {line[:160]}")
    elif tried.mark and not request.keep_marked:
        result.marked.append(tried)
        result.dropped.append(tried.mark)
        note(f"{name}: marked, {tried.mark.reason}")
    else:
        result.kept.append(tried)
        note(f"{name}: kept, {len(result.kept)} of {request.count}")
        if tried.skipped.names:
            note(f"    Skipped, as its own change fails them: {join_truncated(tried.skipped.names)}")
