"""The files that are derived from a bundle's lock and rows: `publish` writes them, and `verify` derives them again."""

import json
from collections.abc import Iterator
from itertools import zip_longest
from math import isclose
from typing import Any

from paircost.report.build import build_report
from paircost.report.html import to_html
from paircost.report.markdown import to_markdown
from paircost.report.model import REHEARSAL, Report
from paircost.sources.bundle.files import read_json, read_text
from paircost.sources.bundle.layout import README, REPORT_HTML, REPORT_JSON, REPORT_MARKDOWN
from paircost.sources.bundle.read import Bundle
from paircost.sources.folder import frame_of
from paircost.sources.load import as_one_frame

CANNOT_PROVE = (
    "That the calls were made, or that their tokens and the gates' exit codes are the real ones. Nothing is signed, so "
    "whoever rewrites the rows and the report together can pass. Only a provider's bill or a rerun shows that.",
    "That no other run of the plan was left unpublished, or that a run marked incomplete, an interruption, a drift or "
    "a wrong arm was not chosen after a look at the data.",
    "When the plan was locked. The dates, the state in git and the mark of a rehearsal are the author's word: find the "
    "hash in a pre-registration that was public before the run.",
    "That the withheld prompts, fixtures and gates are a fair test, or that the locked prices are the provider's.",
)
_SHOWN_BEFORE, _SHOWN_AFTER = 30, 50
_ABSENT = object()

_README = """\
# Evidence for `{name}`
{mark}
The result is in [report.md](report.md) and [report.html](report.html). The plan's hash is

    {hash}

To recompute every figure with paircost {version}, offline, and hold the plan to its pre-registration:

    paircost verify THIS_FOLDER --registered HASH_IN_THE_PRE_REGISTRATION

| File | Content |
|---|---|
| `bundle.json` | The format's version, and any planned pairs that the run lacks |
| `lock.json`, `earlier-locks.json` | The plan, prices and amendments, in each version. Private values are digests |
{plan_text}\
| `starts.jsonl`, `attempts.jsonl` | Each start of the runner; each try at a pair, valid or not |
| `trials.jsonl`, `scores.jsonl` | Each agent run and its cost; each run of the gates |
| `calls.jsonl`, `late-prices.jsonl` | Each model call's tokens and cost; prices of models that the lock does not name |
| `report.json`, `report.md`, `report.html` | The report, made from the files above |

## What `verify` cannot prove

{limits}
"""


def documents_of(bundle: Bundle) -> tuple[Report, dict[str, str]]:
    frame = as_one_frame([frame_of(bundle.recording, bundle.folder.path)])
    report = build_report(frame)
    return report, {
        REPORT_JSON: as_json_text(report.as_json()),
        REPORT_MARKDOWN: to_markdown(report),
        REPORT_HTML: to_html(report, frame, details=False),
        README: _readme(bundle),
    }


def as_json_text(value: object) -> str:
    return json.dumps(value, indent=2, allow_nan=False) + "\n"


def document_faults(bundle: Bundle, documents: dict[str, str]) -> Iterator[str]:
    for name, derived in documents.items():
        path = bundle.folder.path / name
        if (stored := read_text(path)) == derived:
            continue
        if name == REPORT_JSON:
            yield from (f"{name}: {each}" for each in _json_differences(read_json(path), json.loads(derived), ""))
        elif difference := _first_difference(stored, derived):
            yield f"{name} {difference}"


def _readme(bundle: Bundle) -> str:
    manifest = bundle.manifest
    return _README.format(
        name=bundle.lock.plan.name,
        mark=f"\n**{REHEARSAL}**\n" * manifest.rehearsal,
        hash=bundle.lock.hash,
        version=manifest.made_with,
        plan_text="| `plan-text.json` | The locks that ran, with their private values |\n" * manifest.plan_text,
        limits="\n".join(f"- {limit}" for limit in CANNOT_PROVE),
    )


def _json_differences(stored: Any, derived: Any, key: str) -> Iterator[str]:
    if isinstance(stored, dict) and isinstance(derived, dict):
        for name in dict.fromkeys([*derived, *stored]):
            inner = f"{key}.{name}".lstrip(".")
            yield from _json_differences(stored.get(name, _ABSENT), derived.get(name, _ABSENT), inner)
    elif isinstance(stored, list) and isinstance(derived, list):
        for place, (one, other) in enumerate(zip_longest(stored, derived, fillvalue=_ABSENT)):
            yield from _json_differences(one, other, f"{key}[{place}]")
    elif not _same(stored, derived):
        shown = ["nothing" if value is _ABSENT else json.dumps(value)[:100] for value in (stored, derived)]
        yield f"{key or 'its top'} holds {shown[0]}, and the rows give {shown[1]}."


def _same(stored: Any, derived: Any) -> bool:
    if isinstance(derived, float) and type(stored) in (int, float):  # the last digits depend on the processor
        return isclose(stored, derived, rel_tol=1e-9, abs_tol=1e-12)
    return type(stored) is type(derived) and stored == derived


def _first_difference(stored: str, derived: str) -> str | None:
    """Line ends are no difference, since git may change them."""
    for number, lines in enumerate(zip_longest(stored.splitlines(), derived.splitlines(), fillvalue=""), 1):
        if lines[0] != lines[1]:
            shared = next(place for place, (a, b) in enumerate(zip_longest(*lines)) if a != b)
            one, other = (line[max(0, shared - _SHOWN_BEFORE) : shared + _SHOWN_AFTER] for line in lines)
            return f'line {number}: it has "{one}", and the rows give "{other}".'
    return None
