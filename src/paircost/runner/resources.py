"""Setting up what trials need on this machine: the sandbox, and the copies that they start from."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from paircost.plan.loading import LoadedPlan
from paircost.plan.lock import Lock
from paircost.runner.preflight.clouds import credential_files
from paircost.trial.process.commands import Supervisors
from paircost.trial.resources import TrialResources
from paircost.trial.sandbox import working_sandbox
from paircost.trial.sandbox.base import Sandbox
from paircost.trial.workspace.scratch import scratch_folder
from paircost.trial.workspace.snapshots import Snapshots


def hidden_from_trials(loaded: LoadedPlan, results: Path) -> list[Path]:
    folders = [loaded.folder, results.resolve(), loaded.default_results.parent, loaded.rehearsals]
    folders += credential_files()
    return [*folders, *loaded.private_paths, loaded.path, loaded.lock_path, loaded.registration_path]


@asynccontextmanager
async def open_resources(
    loaded: LoadedPlan, lock: Lock, results: Path, *, sandboxed: bool
) -> AsyncIterator[TrialResources]:
    hidden = hidden_from_trials(loaded, results) if sandboxed or lock.images else None
    digests = {path: lock.files[loaded.shown(path)] for path in loaded.frozen_paths}
    with scratch_folder() as scratch:
        async with resources_in(scratch, loaded, digests, hidden) as resources:
            resources.images.digests |= lock.images
            yield resources


@asynccontextmanager
async def resources_in(
    scratch: Path, loaded: LoadedPlan, digests: Mapping[Path, str], hidden: Sequence[Path] | None
) -> AsyncIterator[TrialResources]:
    """Open the resources in a scratch folder, with a sandbox only if there are `hidden` paths."""
    plan = loaded.plan
    upstreams = [arm.upstream for arm in plan.arms.values() if arm.upstream]
    sandbox = await working_sandbox(hidden, plan.design.allow_hosts, scratch, upstreams) if hidden else Sandbox()
    with Supervisors() as supervisors:
        yield TrialResources(
            scratch, plan.limits, Snapshots(scratch / "inputs", digests, loaded.secret_files), supervisors, sandbox
        )
