"""The lock: a plan, its tasks, files, prices and clients under one hash."""

import json
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import BaseModel, SerializerFunctionWrapHandler, model_serializer, model_validator

from paircost.errors import BadInputError, refuse_unknown_format
from paircost.plan.defaults import version_in, with_defaults
from paircost.plan.images import image_digests
from paircost.plan.loading import LoadedPlan
from paircost.plan.public_lock import Json, as_lock_data, hash_of, new_salt, public_form
from paircost.plan.schema import Plan
from paircost.pricing.book import CLAUDE_ALIASES, undated, without_client_suffix
from paircost.pricing.card import NoPriceError, PriceCard
from paircost.pricing.library import list_price
from paircost.record.rows import now
from paircost.util.files import digest
from paircost.util.toml_file import validated

FORMAT_VERSION = 2


class Amendment(BaseModel):
    """A recorded change to a locked plan."""

    at: datetime
    reason: str
    changes: list[str]
    previous_hash: str
    pairs_before: int  # valid measured pairs that existed by then


class Lock(BaseModel):
    """Everything that is fixed before the first pair, as `plan.lock.json` holds it."""

    format_version: int = FORMAT_VERSION
    defaults_version: int  # of the first registration, which amendments keep
    hash: str = ""
    salt: str = ""  # of the digests in its public form; as private as the prompts
    locked_at: datetime
    made_with: dict[str, str]
    plan: Plan
    tasks: dict[str, list[dict[str, str]]]  # each pool's rows, in the order they run
    files: dict[str, str]
    judges: dict[str, str]  # for each workload, a digest of its gates, their scripts, its oracles and `deliver`
    prices: dict[str, PriceCard]
    clients: dict[str, str]
    images: dict[str, str] = {}  # each one's digest, by its name or its Dockerfile
    amendments: list[Amendment] = []
    earlier_versions: list[Json] = []  # the public form before each amendment, since no run need have recorded it
    _as_read: Json | None = None

    @model_validator(mode="before")
    @classmethod
    def _with_registered_defaults(cls, stored: Any) -> Any:
        version = version_in(stored)
        return stored | {"defaults_version": version, "plan": with_defaults(stored.get("plan"), version)}

    @model_serializer(mode="wrap", when_used="json")
    def _as_hashed(self, dump: SerializerFunctionWrapHandler) -> Any:
        """Dump a stored lock as it was read. With a newer paircost's keys it would not match its hash."""
        return self._as_read or dump(self)

    @property
    def lineage(self) -> list[str]:
        """The hash of every version of this lock, oldest first."""
        return [*(amendment.previous_hash for amendment in self.amendments), self.hash]

    def sealed(self) -> "Lock":
        """Return a copy with its salt and hash filled in."""
        lock = Lock(**dict(self))
        lock.salt = lock.salt or new_salt(lock.model_dump(mode="json"))
        lock.hash = hash_of(public_form(lock.model_dump(mode="json")))
        return lock


def make_lock(loaded: LoadedPlan, clients: Mapping[str, str], earlier: Lock | None = None) -> Lock:
    """Return the lock for a plan as it stands. It keeps the date, the salt and the list prices of an `earlier` one."""
    locked_at = earlier.locked_at if earlier else now()
    kept = (
        {model: card for model, card in earlier.prices.items() if model not in earlier.plan.prices} if earlier else {}
    )
    files = {loaded.shown(path): digest(path, loaded.secret_files.get(path, ())) for path in loaded.frozen_paths}
    return Lock(
        defaults_version=loaded.defaults_version,
        salt=earlier.salt if earlier else "",
        locked_at=locked_at,
        made_with=earlier.made_with if earlier else {name: version(name) for name in ("paircost", "genai-prices")},
        plan=loaded.plan,
        tasks={name: [{"task": task.id, **task.features} for task in tasks] for name, tasks in loaded.pools.items()},
        files=files,
        judges={name: _judging_digest(loaded, name, files) for name in loaded.tasks},
        prices=_prices(loaded.plan, kept, locked_at.date()),
        clients=dict(clients),
        images=image_digests(loaded, files, earlier.files, earlier.images) if earlier else image_digests(loaded, files),
        amendments=earlier.amendments if earlier else [],
        earlier_versions=earlier.earlier_versions if earlier else [],
    ).sealed()


def from_public_form(public: Json, changes: Sequence[list[str]] = ()) -> Lock:
    """Return a lock to analyse by, and never to run. `changes` are those of each amendment, where they are known."""
    lock = Lock.model_validate(as_lock_data(public))
    for amendment, own in zip(lock.amendments, changes, strict=False):
        amendment.changes = own
    return lock


def read_lock(path: Path) -> Lock | None:
    if not path.exists():
        return None
    try:
        stored = json.loads(path.read_bytes())
        stored_version, stored_hash = stored["format_version"], stored["hash"]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise BadInputError(f"{path} is not a paircost lock. Restore it from version control.") from None
    refuse_unknown_format(path, "lock", stored_version, FORMAT_VERSION)
    if not _matches(stored, stored_hash):
        raise BadInputError(f"{path} was edited: it no longer matches its hash. Restore it, then use `paircost amend`.")
    return stored_lock(stored, path)


def stored_lock(stored: Json, path: Path) -> Lock:
    """Return the lock that a file or a record at `path` holds, in whichever format."""
    lock = validated(Lock, stored, path)
    lock._as_read = stored
    return lock


def plan_in(stored: Json, path: Path) -> Plan:
    """Return the plan of a stored lock, without the cost of reading its tasks."""
    return validated(Plan, with_defaults(stored["plan"], version_in(stored)), path)


def write_lock(lock: Lock, path: Path) -> None:
    draft = path.with_name(f".{path.name}.new")
    draft.write_text(lock.model_dump_json(indent=2) + "\n", encoding="utf-8")
    draft.replace(path)


def _matches(stored: Json, stored_hash: str) -> bool:
    try:
        lineage = [*(amendment["previous_hash"] for amendment in stored["amendments"]), stored_hash]
        return [*map(hash_of, stored["earlier_versions"]), hash_of(public_form(stored))] == lineage
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError):  # it has lost a lock's shape
        return False


def _judging_digest(loaded: LoadedPlan, workload: str, files: Mapping[str, str]) -> str:
    paths = dict.fromkeys(path for task in loaded.tasks[workload] for path in (task.oracle, *task.gate_scripts) if path)
    rules = loaded.plan.workloads[workload].model_dump(include={"gates", "deliver"})
    if services := loaded.plan.workloads[workload].services:
        rules["services"] = [service.model_dump() for service in services]
        paths |= dict.fromkeys(path for task in loaded.tasks[workload] for one in task.services for path in one.files)
    return hash_of({"rules": rules, "files": sorted(files[loaded.shown(path)] for path in paths)})


def _prices(plan: Plan, kept: Mapping[str, PriceCard], on: date) -> dict[str, PriceCard]:
    listed: dict[str, PriceCard] = {}
    for name, arm in plan.arms.items():
        model = without_client_suffix(arm.model or "")
        if not model or {arm.model, model, undated(model)} & plan.prices.keys():
            continue
        if arm.agent == "claude-code" and model in CLAUDE_ALIASES:
            continue  # the model behind it is priced at its first call, as of the lock's day
        card = kept.get(model) or list_price(model, on, None if arm.provider else arm.upstream)
        if card is None:
            raise BadInputError(f"arms.{name}.model: {NoPriceError(model)}")
        if listed.setdefault(model, card) != card:
            raise BadInputError(
                f"arms.{name}.model: two arms buy {arm.model} from providers with different list prices, "
                "and a run has one price for each model name. Use names that differ."
            )
    return {**listed, **plan.prices}
