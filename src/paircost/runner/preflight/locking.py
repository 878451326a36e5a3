"""Locking a plan, amending it, and holding a run to both."""

from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from paircost.errors import BadInputError, FreezeBrokenError
from paircost.plan.amendments import amended, differences
from paircost.plan.loading import ARM_FILE_KEYS, LoadedPlan
from paircost.plan.lock import Lock, make_lock, read_lock, stored_lock
from paircost.record.folder import ResultsFolder
from paircost.record.rows import Attempt, Start
from paircost.record.store import Store
from paircost.runner.preflight.clients import client_versions
from paircost.runner.shared_cap import SharedCap
from paircost.util.git import git
from paircost.util.wording import join_truncated

_ARM_IDENTITY = {
    "agent",
    "model",
    "effort",
    "cache_ttl",
    "args",
    "mcp_servers",
    "cost",
    "settings",
    "overlay",
    "remove",
    "load_project",
    "max_output_tokens",
    "provider",
    "region",
    *ARM_FILE_KEYS,
}


def checked_lock(loaded: LoadedPlan, clients: Mapping[str, str]) -> Lock | None:
    """Return the plan's lock, if it has one. Raise if the plan differs from it."""
    locked = read_lock(loaded.lock_path)
    if locked is None:
        return None
    if changes := differences(locked, make_lock(loaded, clients, locked)):
        advice = f'Undo that, or record it: paircost amend {loaded.path.name} --reason "..."'
        raise BadInputError("\n  ".join([f"{loaded.path.name} differs from its lock:", *changes]) + f"\n{advice}")
    refuse_other_clients(locked.clients, clients)
    return locked


def refuse_other_clients(frozen: Mapping[str, str], found: Mapping[str, str]) -> None:
    for arm, version in found.items():
        if frozen.get(arm, version) != version:
            raise FreezeBrokenError(
                f"arms.{arm}: the client is now version {version}, and {frozen[arm]} was frozen. "
                "Install that version, or record the change with `paircost amend`."
            )


def amend(loaded: LoadedPlan, reason: str, results: ResultsFolder | None) -> Lock:
    """Return the amended lock. It counts the pairs of every run that is known, and those in `results`."""
    locked = read_lock(loaded.lock_path)
    if locked is None:
        raise BadInputError(f"{loaded.path.name} is not locked, so it can simply be edited.")
    if not reason.strip():
        raise BadInputError("--reason: say why the plan changes.")
    runs = SharedCap(loaded, locked)
    with runs.claim(results, to_spend=False):  # a plan does not change under a running experiment
        pairs = runs.measured_pairs
    clients = {arm: version for arm, version in locked.clients.items() if arm in loaded.plan.arms}
    found = client_versions(loaded, skip_missing=True)
    if locked.defaults_version == 1:  # it froze no `command` agent, so only an upgrade since the last start is news
        last = recorded_start(results or ResultsFolder(loaded.default_results))
        for arm in [arm for arm in found if loaded.plan.arms[arm].agent == "command" and arm not in clients]:
            if last is None or last.clients.get(arm, found[arm]) == found[arm]:
                del found[arm]
    current = make_lock(loaded, clients | found, locked)
    return amended(locked, current, reason.strip(), pairs)


def valid_measured_pairs(store: Store) -> int:
    return sum(attempt.invalid_reason is None for attempt in store.rows(Attempt, role="measured"))


def last_start(store: Store) -> Start | None:
    return next(iter(deque(store.rows(Start), maxlen=1)), None)


def recorded_lock(results: ResultsFolder) -> Lock | None:
    """Return the lock of the folder's last start, if it has had one."""
    last = recorded_start(results)
    return stored_lock(last.lock, results.record) if last else None


def recorded_start(results: ResultsFolder) -> Start | None:
    if not results.record.exists():
        return None
    with results.claim() as store:
        return last_start(store)


def refuse_other_kind(last: Start, folder: Path, *, rehearsal: bool, grind: bool) -> None:
    for held, wanted, kinds in (
        (last.rehearsal, rehearsal, ("a real run", "a rehearsal")),
        (last.ladder is not None, grind, ("an experiment", "a grind")),
    ):
        if held != wanted:
            raise BadInputError(
                f"{folder} holds {kinds[held]}, and {kinds[wanted]} never joins one. Choose another folder with --out."
            )


def refuse_other_lock(last: Start, lock: Lock, folder: Path) -> None:
    if last.lock_hash not in lock.lineage:
        advice = "Choose" if last.rehearsal else "Restore that lock and use `paircost amend`, or choose"
        raise BadInputError(
            f"{folder} holds results of the lock {last.lock_hash[:12]}, and this plan is neither that nor an "
            f"amendment of it. {advice} another folder with --out."
        )


def refuse_other_arms(store: Store, lock: Lock) -> None:
    """Raise if an arm changed after pairs were measured, since one verdict cannot cover two versions."""
    with_data = {attempt.start_id for attempt in store.rows(Attempt, role="measured") if attempt.invalid_reason is None}
    for start in (start for start in store.rows(Start) if start.id in with_data and start.lock_hash != lock.hash):
        before, after = (
            {
                name: (arm.model_dump(include=_ARM_IDENTITY), arm.proxy and arm.proxy.command)
                for name, arm in plan.arms.items()
            }
            for plan in (Lock.model_validate(start.lock).plan, lock.plan)
        )
        if changed := [name for name in before | after if before.get(name) != after.get(name)]:
            raise BadInputError(
                f"arms: {join_truncated(changed)} changed after pairs were measured, and one verdict cannot cover both "
                "versions. Run the amended plan in another folder with --out. What was spent here counts against "
                "its cap."
            )


def record_amendment(loaded: LoadedPlan, lock: Lock, results: ResultsFolder | None) -> None:
    """Record an amendment in each results folder that can go on under it, so that reports show it at once."""
    runs = SharedCap(loaded, lock)
    with runs.claim():
        for folder in [results] if results else map(ResultsFolder, runs.latest_folders):
            _record_amendment_in(folder, lock)


def _record_amendment_in(results: ResultsFolder, lock: Lock) -> None:
    if results.record.exists() and not results.holds_grind():
        with results.claim() as store, suppress(BadInputError):
            if (last := last_start(store)) and not last.rehearsal:
                refuse_other_lock(last, lock, results.path)
                refuse_other_arms(store, lock)
                facts = {"lock_hash": lock.hash, "lock": lock.model_dump(mode="json"), "clients": lock.clients}
                kept = last.model_dump(include={"version", "rehearsal", "plan_path", "sandbox"})
                store.save(Start.model_validate(kept | facts | {"pairs_before": valid_measured_pairs(store)}))


def lock_in_git(loaded: LoadedPlan) -> tuple[bool, bool]:
    """Return whether the lock on disk is in the current commit, and whether a remote is known to have it."""
    name = f"./{loaded.lock_path.name}"
    try:
        committed = git(loaded.folder, "rev-parse", f"HEAD:{name}") == git(loaded.folder, "hash-object", name)
        commit = git(loaded.folder, "log", "-1", "--format=%H", "--", name).strip()
        return committed, committed and bool(git(loaded.folder, "branch", "--remotes", "--contains", commit).strip())
    except (BadInputError, FileNotFoundError):  # no repository, no such commit, or no git
        return False, False


def require_lock_in_git(loaded: LoadedPlan, committed: bool, pushed: bool) -> None:
    required = loaded.plan.design.require_lock
    if not {"written": True, "committed": committed, "pushed": pushed}[required]:
        raise BadInputError(
            f"design.require_lock: {loaded.lock_path.name} must be {required} before the run starts, and it is not."
        )
