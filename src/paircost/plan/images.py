"""The digests that a lock gives a plan's images. Each image is built or pulled when it is first needed."""

import logging
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from paircost.errors import BadInputError
from paircost.images.builder import Builder, find_builder, installed_builder
from paircost.images.store import ImageStore
from paircost.plan.loading import LoadedPlan
from paircost.plan.secret_files import secret_files
from paircost.plan.tasks import ImageSource
from paircost.util.files import NOT_CONTENT, walk

_log = logging.getLogger(__name__)
_NONE: Mapping[str, str] = {}
_BASE = re.compile(r"(?im)^\s*FROM\s+(?:--\S+\s+)*([^\s$]+)(?!\S)")
_COPIES = re.compile(r"(?im)^\s*(COPY|ADD)\s+(?!--from)|type=bind")


def image_digests(
    loaded: LoadedPlan,
    files: Mapping[str, str],
    locked_files: Mapping[str, str] = _NONE,
    locked: Mapping[str, str] = _NONE,
) -> dict[str, str]:
    """Return each image's digest by its name. A build is not repeatable, so an unchanged one keeps its `locked` one."""
    store, digests = ImageStore(), {}
    for source in dict.fromkeys(task.image for tasks in loaded.tasks.values() for task in tasks if task.image):
        if loaded.plan.design.sandbox == "none":
            raise BadInputError('design.sandbox: a task with an image runs in the sandbox, so it cannot be "none".')
        unchanged = all(files[name] == locked_files.get(name) for name in map(loaded.shown, source.locked_paths))
        earlier = locked.get(source.name) if unchanged else None
        if source.dockerfile:
            digests[source.name] = _still_here(store, earlier) or _built(store, source, source.dockerfile, loaded)
        else:
            digests[source.name] = _named(store, source.name, earlier)
    return digests


def _still_here(store: ImageStore, digest: str | None) -> str | None:
    if digest is None or store.get(digest):
        return digest
    if (builder := installed_builder()) and (image_id := builder.image_id(store.builder_id(digest))):
        return store.take_from(builder, image_id)
    return None


def _named(store: ImageStore, name: str, locked: str | None) -> str:
    if (builder := installed_builder()) and (image_id := builder.image_id(name)):
        return store.take_from(builder, image_id)
    if digest := _still_here(store, locked):
        return digest
    builder = find_builder()
    if name.startswith("localhost/"):
        raise BadInputError(f"{builder.name} has no image {name}. Build it, or choose a builder with PAIRCOST_BUILDER.")
    _announce(f"Pulling {name} with {builder.name}.")
    return store.take_from(builder, builder.pull(name))


def _built(store: ImageStore, source: ImageSource, dockerfile: Path, loaded: LoadedPlan) -> str:
    builder, left_out = find_builder(), private_in_context(loaded, source)
    if digest := store.recall(_recipe(builder, dockerfile, left_out)):
        return digest
    _announce(f"Building {source.name} with {builder.name}.")
    patterns = [re.sub(r"([\\*?\[!#])", r"\\\1", name) for name in left_out]
    digest = store.take_from(builder, builder.build(dockerfile, patterns))
    store.remember(_recipe(builder, dockerfile, left_out), digest)  # now that it has the bases
    return digest


def private_in_context(loaded: LoadedPlan, source: ImageSource) -> list[str]:
    """Return what a `COPY .` must not put in an agent's reach. History and other tasks' fixtures may hold answers."""
    assert source.dockerfile
    context = source.dockerfile.parent
    tasks = [task for tasks in loaded.tasks.values() for task in tasks if task.image == source]
    if tasks[0].harbor:  # all of its context is the task
        return []
    fixtures = {task.fixture for task in tasks}
    shown = {source.dockerfile, *(fixtures if len(fixtures) == 1 else ())}
    if shown.isdisjoint(source.dockerfile.parents):
        _refuse_hidden_context(loaded, source.dockerfile)
    own = [loaded.path, loaded.lock_path, loaded.registration_path, loaded.default_results.parent, loaded.rehearsals]
    own += [context / name for name in secret_files(context)]
    own += [folder / ".git" for folder in (context, *loaded.fixtures, loaded.folder, *loaded.folder.parents)]
    private = {Path(os.path.normpath(path)) for path in (*own, *loaded.private_paths)} - shown
    return sorted(str(path.relative_to(context)) for path in private if context in path.parents)


def _refuse_hidden_context(loaded: LoadedPlan, dockerfile: Path) -> None:
    """Refuse to copy from a folder such as the repository that a pool was made from, which holds every fix."""
    holders = {*dockerfile.parents} - ({*loaded.folder.parents} if loaded.folder in dockerfile.parents else set())
    for named in (path for workload in loaded.plan.workloads.values() for path in workload.hide):
        hidden = Path(os.path.normpath(loaded.folder / Path(named).expanduser()))
        if hidden in holders and _COPIES.search(dockerfile.read_text(errors="replace")):
            raise BadInputError(
                f"{loaded.shown(dockerfile)} copies files from {hidden}, which `hide` names, so agents would find "
                "them in the image. Put it in a folder of its own, with only the files that it needs."
            )


def _recipe(builder: Builder, dockerfile: Path, left_out: list[str]) -> str:
    """Return a text that changes with anything that the build starts from."""
    inside = tuple(f"{name}/" for name in left_out)
    files = [
        (name, status.st_mode, status.st_size, status.st_ctime_ns)
        for name, status in walk(dockerfile.parent, NOT_CONTENT)
        if not f"{name}/".startswith(inside) and not (dockerfile.parent / name).is_dir()
    ]
    bases = [builder.image_id(name) for name in _BASE.findall(dockerfile.read_text(errors="replace"))]
    return repr((dockerfile, bases, files))


def _announce(message: str) -> None:
    _log.info("%s", message)
    print(message, file=sys.stderr)
