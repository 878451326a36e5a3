"""How two versions of a lock differ, and the amendment that says so."""

import json
from collections.abc import Iterator

from paircost.errors import BadInputError
from paircost.plan.lock import Amendment, Lock, from_public_form
from paircost.plan.public_lock import Json, public_form, withheld_changes
from paircost.record.rows import now

_LONGEST_VALUE_SHOWN = 200


def amended(earlier: Lock, current: Lock, reason: str, pairs_before: int) -> Lock:
    """Return the current lock as an amendment of the earlier one, with each difference and the reason."""
    changes = _amendable_differences(earlier, current)
    if not changes:
        raise BadInputError("The plan and its files match their lock, so there is nothing to amend.")
    amendment = Amendment(
        at=now(), reason=reason, changes=changes, previous_hash=earlier.hash, pairs_before=pairs_before
    )
    history = {
        "amendments": [*earlier.amendments, amendment],
        "earlier_versions": [*earlier.earlier_versions, public_form(earlier.model_dump(mode="json"))],
    }
    return current.model_copy(update=history).sealed()


def public_differences(before: Json, after: Json) -> list[str]:
    """Return what an amendment changed, as anyone can see it from the public forms on its two sides."""
    earlier, later = from_public_form(before), from_public_form(after)
    cards = [lock.model_dump(include={"prices"})["prices"] for lock in (earlier, later)]
    kept = [{model: each[model] for model in cards[0] if model in cards[1]} for each in cards]
    withheld = withheld_changes(before["plan"], after["plan"])
    return list(dict.fromkeys([*_amendable_differences(earlier, later), *_changes("prices", *kept), *withheld]))


def _amendable_differences(earlier: Lock, current: Lock) -> list[str]:
    return [*differences(earlier, current), *_changes("clients", earlier.clients, current.clients)]


def differences(locked: Lock, current: Lock) -> list[str]:
    """Return a line for each way in which the plan, its pools or its files differ from the lock."""
    changes = list(_changes("", locked.plan.model_dump(), current.plan.model_dump()))
    if not changes and locked.plan.arm_order != current.plan.arm_order:
        changes.append(f"arms: the order is now {', '.join(current.plan.arm_order)}")
    for name in sorted(locked.tasks.keys() & current.tasks.keys()):
        if locked.tasks[name] != current.tasks[name]:
            counts = f"{len(locked.tasks[name])} → {len(current.tasks[name])} tasks"
            changes.append(f"workloads.{name}.tasks: the pool's rows changed ({counts})")
    for name in sorted(locked.files.keys() | current.files.keys()):
        if name not in current.files or name not in locked.files:
            changes.append(f"{name}: {'now' if name in current.files else 'no longer'} used")
        elif locked.files[name] != current.files[name]:
            changes.append(f"{name}: its content changed")
    for name in sorted(locked.images.keys() & current.images.keys()):
        if locked.images[name] != current.images[name]:
            changes.append(f"the image {name}: {locked.images[name][:19]} → {current.images[name][:19]}")
    return changes


def _changes(key: str, before: object, after: object) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(after, dict):
        for name in dict.fromkeys([*before, *after]):
            yield from _changes(f"{key}.{name}".lstrip("."), before.get(name), after.get(name))
    elif isinstance(before, dict) or isinstance(after, dict):
        yield f"{key}: {'added' if before is None else 'removed'}"
    elif before != after:
        yield f"{key}: {show_value(before)} → {show_value(after)}"


def show_value(value: object, *, shortened: bool = True) -> str:
    if value is None:
        return "not set"
    text = json.dumps(value, default=str, ensure_ascii=False) if isinstance(value, str | list | dict) else str(value)
    return text if not shortened or len(text) <= _LONGEST_VALUE_SHOWN else f"{text[:_LONGEST_VALUE_SHOWN]}…"
