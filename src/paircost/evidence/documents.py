"""The documents that are derived from a bundle's lock and rows: `publish` writes them, and `verify` compares them.

The code that wrote a document writes it again word for word. Other code may word and draw it differently, so it holds
the JSON to its figures, and each document that differs to the checksum that `publish` recorded.
"""

import json
import re
from collections.abc import Iterator
from hashlib import sha256
from importlib.metadata import version
from itertools import zip_longest
from math import isclose
from pathlib import Path
from typing import Any

from paircost.report.build import build_report
from paircost.report.model import REHEARSAL, Report
from paircost.report.render.html import to_html
from paircost.report.render.markdown import to_markdown
from paircost.sources.bundle.files import read_json, read_text
from paircost.sources.bundle.layout import MANIFEST, README, REPORT_HTML, REPORT_JSON, REPORT_MARKDOWN, Manifest
from paircost.sources.bundle.read import Bundle
from paircost.sources.load import as_one_frame
from paircost.sources.recorded import frame_of
from paircost.util.text_diff import first_difference

CANNOT_PROVE = (
    "That the calls were made, or that their tokens and the gates' exit codes are the real ones. Nothing is signed, so "
    "whoever rewrites the rows and the report together can pass. Only a provider's bill or a rerun shows that.",
    "That no other run of the plan was left unpublished, or that a run marked incomplete, an interruption, a drift or "
    "a wrong arm was not chosen after a look at the data.",
    "When the plan was locked. The dates, the state in git and the mark of a rehearsal are the author's word: find the "
    "hash in a pre-registration that was public before the run.",
    "That the withheld prompts, fixtures and gates are a fair test, or that the locked prices are the provider's.",
)

_README = """\
# Evidence for `{name}`
{mark}
The result is in [report.md](report.md) and [report.html](report.html). The plan's hash is

    {hash}

To recompute every figure offline, with paircost {version} or later, and hold the plan to its pre-registration:

    paircost verify THIS_FOLDER --registered HASH_IN_THE_PRE_REGISTRATION

| File | Content |
|---|---|
| `bundle.json` | The format's version, what wrote the reports, and any planned pairs that the run lacks |
| `lock.json`, `earlier-locks.json` | The plan, prices and amendments, in each version. Private values are digests |
{plan_text}\
| `starts.jsonl`, `attempts.jsonl` | Each start of the runner; each try at a pair, valid or not |
| `trials.jsonl`, `scores.jsonl` | Each agent run and its cost; each run of the gates |
| `calls.jsonl`, `late-prices.jsonl` | Each model call's tokens and cost; prices of models that the lock does not name |
| `report.json`, `report.md`, `report.html` | The report, made from the files above |

## What `verify` cannot prove

{limits}
"""
_ABSENT = object()
# Sentences, and a test that shuffles with numpy's generator, whose stream may change.
_MAY_DIFFER = ("findings", "amendments", "cliffs")
# What a row loses when its verdict is withheld, which bundles of format 1 never did.
_VERDICTS = ("verdict", "other_verdict", "equivalent", "verdict_rests_on")


def derive_documents(bundle: Bundle) -> tuple[Report, dict[str, str]]:
    frame = as_one_frame([frame_of(bundle.recording, bundle.folder.path)])
    report = build_report(frame, reporter=bundle.manifest.made_with)
    return report, {
        REPORT_JSON: as_json_text(report.as_json()),
        REPORT_MARKDOWN: to_markdown(report, whole=True),
        REPORT_HTML: to_html(report, frame, details=False),
        README: _readme(bundle),
    }


def as_json_text(value: object) -> str:
    return json.dumps(value, indent=2, allow_nan=False) + "\n"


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


def checksum(text: str) -> str:
    return sha256(text.encode()).hexdigest()


def this_build() -> dict[str, str]:
    """Return numpy's version and a digest of this code, which tells apart two commits of one version."""
    root = Path(__file__).parents[1]
    sources = sorted(path for path in root.rglob("*") if path.suffix in (".py", ".html", ".css"))
    return {"numpy": version("numpy"), "code": checksum("".join(path.read_text("utf-8") for path in sources))}


def made_by_this_build(manifest: Manifest) -> bool:
    return (manifest.made_with, manifest.build) == (version("paircost"), this_build())


def compare_documents(bundle: Bundle, documents: dict[str, str]) -> tuple[list[str], list[str]]:
    """Return the faults in the stored documents, and the names of those that this build only words differently."""
    faults, unconfirmed, same_build = list[str](), [], made_by_this_build(bundle.manifest)
    for name, derived in documents.items():
        path = bundle.folder.path / name
        stored, differences, figures = read_text(path), [], []
        if name == REPORT_JSON:
            both = read_json(path), json.loads(derived)
            differences = [f"{name}: {each}" for each in _json_differences(*both, "", figures_only=False)]
            figures = [f"{name}: {each}" for each in _json_differences(*both, "", figures_only=True)]
        elif found := first_difference(stored.splitlines(), derived.splitlines()):  # git may change line ends
            number, one, other = found
            differences = [f'{name} line {number}: it has "{one}", and the rows give "{other}".']
        if same_build or not differences:
            faults += differences
        elif figures:
            faults += figures
        elif bundle.manifest.checksums.get(name) not in (None, checksum(stored)):
            faults.append(f"{name} was changed after it was published: see its checksum in {MANIFEST}.")
        else:
            unconfirmed.append(name)
    return faults, unconfirmed


def _json_differences(stored: Any, derived: Any, key: str, *, figures_only: bool) -> Iterator[str]:
    if figures_only and (key in _MAY_DIFFER or re.fullmatch(r"decisions\[\d+\]\.reason", key)):
        return
    if isinstance(stored, dict) and isinstance(derived, dict):
        if figures_only and derived.get("withheld_change_pct") is not None and "withheld_change_pct" not in stored:
            stored = {name: value for name, value in stored.items() if name not in _VERDICTS}
        for name in stored if figures_only else dict.fromkeys([*derived, *stored]):  # a later release may add keys
            values = stored.get(name, _ABSENT), derived.get(name, _ABSENT)
            yield from _json_differences(*values, f"{key}.{name}".lstrip("."), figures_only=figures_only)
    elif isinstance(stored, list) and isinstance(derived, list):
        for index, (one, other) in enumerate(zip_longest(stored, derived, fillvalue=_ABSENT)):
            yield from _json_differences(one, other, f"{key}[{index}]", figures_only=figures_only)
    elif not _same(stored, derived):
        shown = ["nothing" if value is _ABSENT else json.dumps(value)[:100] for value in (stored, derived)]
        yield f"{key or 'its top'} holds {shown[0]}, and the rows give {shown[1]}."


def _same(stored: Any, derived: Any) -> bool:
    if isinstance(derived, float) and type(stored) in (int, float):  # the last digits depend on the processor
        return isclose(stored, derived, rel_tol=1e-9, abs_tol=1e-12)
    return type(stored) is type(derived) and stored == derived
