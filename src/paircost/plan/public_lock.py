"""A lock's public form, in which each private value is a salted digest. The lock's hash is the hash of this form."""

import hashlib
import hmac
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from paircost.plan.commands import texts_in
from paircost.plan.shell import PLACEHOLDER

Json = dict[str, Any]

# Left out of the hash, so that locking the same plan at the same prices gives the same hash on any day.
_UNHASHED = ("hash", "locked_at", "made_with")
_NOT_IN_PUBLIC_FORM = ("salt", "earlier_versions")
_MARK = "withheld-"
_WITHHELD = re.compile(_MARK + "[0-9a-f]{32}")
_ADDRESS = re.compile(r"(?:(?<![\w+.-])[\w+.-]+://|(?<![\w/.<-])(?:~/|arn:|/(?=[\w.-]+/)))\S+")
_LABEL = re.compile(r"[\w+-]{0,20}|[+-]?[\d.,]{1,24}(?:[eE][+-]?\d+)?%?")


def _all_of(names: str) -> Json:
    return dict.fromkeys(names.split(), True)


# The allow-list. True is public; a table's keys are public, and each value follows its own rule or that of `*`; a
# list's items follow the list's rule. All else is withheld. A new key may be listed, but to list or
# unlist one that stored locks hold would change their hashes.
_PUBLIC_PLAN = {
    **_all_of("name question baseline limits rehearsal prices"),
    "design": _all_of(
        "pairs warmup concurrency seed stopping interval success_margin_pct equivalence_margin_pct target_saving_pct "
        "assume_run_spread_pct assume_task_spread_pct sandbox require_lock rate_limits interval_version "
        "success_rule"
    ),
    "arms": {
        "*": _all_of(
            "agent model load_project answered_by max_output_tokens effort cache_ttl provider region free cost"
        )
    },
    "workloads": {"*": {**_all_of("builtin variants pairs sample repeats passes_untouched"), "gates": _all_of("name")}},
}
_PUBLIC = {
    **_all_of("format_version defaults_version hash locked_at made_with prices clients"),
    "plan": _PUBLIC_PLAN,
    "judges": {},
    "amendments": _all_of("at reason previous_hash pairs_before"),
}
# A plan is not valid without these, or would be another kind of plan.
_NEEDED = ("prompt", "run", "command", "ledger", "setup", "tasks")


def new_salt(stored: Mapping[str, Any]) -> str:
    """Derive a salt from all of a lock: the same plan has the same hash, and a guess must be right in every value."""
    content = _compact({key: stored[key] for key in stored if key not in (*_UNHASHED, *_NOT_IN_PUBLIC_FORM)})
    return hashlib.scrypt(content, salt=b"paircost lock", n=2**14, r=8, p=1, dklen=32).hex()


def public_form(stored: Mapping[str, Any]) -> Json:
    """Return a stored lock with each private value replaced by a salted digest."""
    salt = stored["salt"]
    filled_in = {name.lower() for text in texts_in(stored["plan"]) for name in PLACEHOLDER.findall(text)}
    pools = {name: _public_columns(rows, filled_in) for name, rows in stored["tasks"].items()}
    content = {key: value for key, value in stored.items() if key not in _NOT_IN_PUBLIC_FORM}
    public: Json = _public(content, _PUBLIC | {"tasks": pools}, salt)
    if "task" in filled_in:
        for row in (row for rows in public["tasks"].values() for row in rows):
            if len(row["task"].split()) > 1:  # words that go into a prompt or a command, more than a name
                row["task"] = _digest(row["task"], salt)
    return public


def hash_of(public: Mapping[str, Any]) -> str:
    return hashlib.sha256(_compact({key: public[key] for key in public if key not in _UNHASHED})).hexdigest()


def without_addresses(text: str, salt: str) -> str:
    """Replace each URL and path by its digest. Even a public text, such as a model's name, may hold one."""
    return _ADDRESS.sub(lambda found: _digest(found[0], salt), text)


def is_withheld(value: object) -> bool:
    return isinstance(value, str) and _WITHHELD.fullmatch(value) is not None


def as_lock_data(public: Json) -> Json:
    """Return a public form in the shape of a lock, with all that an analysis reads."""
    return public | {
        "plan": _known(public["plan"], _PUBLIC_PLAN),
        "files": {"a fixture, oracle, script or treatment": public["files"]} if public["files"] else {},
        "images": {"withheld": public["images"]} if public.get("images") else {},
        "amendments": [amendment | {"changes": []} for amendment in public["amendments"]],
    }


def withheld_changes(before: Any, after: Any, key: str = "") -> Iterator[str]:
    """Yield the withheld values that differ between the plans of two public forms."""
    if isinstance(before, dict) and isinstance(after, dict):
        for name in dict.fromkeys([*before, *after]):
            yield from withheld_changes(before.get(name), after.get(name), f"{key}.{name}".lstrip("."))
    elif isinstance(before, list) and isinstance(after, list):
        for number, (one, other) in enumerate(zip(before, after, strict=False), 1):
            yield from withheld_changes(one, other, f"{key}[{number}]")
    elif before != after and (is_withheld(before) or is_withheld(after)):
        yield f"{key}: changed (withheld)"


def _public_columns(rows: list[dict[str, str]], filled_in: set[str]) -> Json:
    """Return a task's id, and the features: numbers and one-word labels that fill no placeholder."""
    private = {column for row in rows for column, value in row.items() if not _LABEL.fullmatch(value)} | filled_in
    return {column: True if column == "task" or column not in private else None for column in rows[0]}


def _public(value: Any, rule: Any, salt: str) -> Any:
    if rule is None:
        return value if value in (None, [], {}) else _digest(value, salt)
    if isinstance(value, list):
        return [_public(item, rule, salt) for item in value]
    if isinstance(value, dict):
        if rule is True:
            return {without_addresses(key, salt): _public(inner, True, salt) for key, inner in value.items()}
        return {key: _public(inner, _rule_for(key, rule), salt) for key, inner in value.items()}
    return without_addresses(value, salt) if isinstance(value, str) else value


def _known(value: Any, rule: Any) -> Any:
    if rule is True:
        return value
    if isinstance(value, list):
        return [_known(item, rule) for item in value]
    known = {key: _known(inner, own) for key, inner in value.items() if (own := _rule_for(key, rule)) is not None}
    return known | {key: "withheld" for key in _NEEDED if key not in known and value.get(key)}


def _rule_for(key: str, rule: Json) -> Any:
    return rule.get(key, rule.get("*"))


def _digest(value: object, salt: str) -> str:
    return _MARK + hmac.digest(salt.encode(), _compact(value), "sha256")[:16].hex()


def _compact(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()
