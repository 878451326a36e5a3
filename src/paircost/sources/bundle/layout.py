"""What a bundle holds, and in which file."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from paircost.record.rows import Attempt, Call, LatePrice, Row, Score, Start, Trial

FORMAT = "paircost-bundle"
FORMAT_VERSION = 2

MANIFEST = "bundle.json"
LOCK = "lock.json"
EARLIER_LOCKS = "earlier-locks.json"
PLAN_TEXT = "plan-text.json"
README = "README.md"
REPORT_JSON, REPORT_MARKDOWN, REPORT_HTML = "report.json", "report.md", "report.html"


class RowFile(NamedTuple):
    """The file for one kind of row, and the fields that it holds."""

    name: str
    added: tuple[list[str], ...]  # the fields that each format brought, from format 1 on

    def fields(self, format_version: int = FORMAT_VERSION) -> list[str]:
        return [field for fields in self.added[:format_version] for field in fields]


def _row_file(name: str, first: str, *later: str) -> RowFile:
    return RowFile(name, (["id", "created_at", *first.split()], *map(str.split, later)))


# The allow-list of the record's fields. One that is added to the record is left out until it is named here,
# in the string of the format that adds it.
ROW_FILES: dict[type[Row], RowFile] = {
    Start: _row_file(
        "starts.jsonl", "version rehearsal lock_hash pairs_before lock_committed lock_pushed clients sandbox"
    ),
    LatePrice: _row_file("late-prices.jsonl", "model card"),
    Attempt: _row_file(
        "attempts.jsonl",
        "start_id workload task pair repeat number role invalid_reason caused_by probe_before probe_after worker",
    ),
    Trial: _row_file(
        "trials.jsonl",
        "attempt_id arm position model subscription cache_ttl ending exit_code duration_s turns cost_basis cost_usd "
        "meter_cost_usd client_cost_usd ledger_cost_usd ledger claimed claimed_distance treatment_uses denied_tools "
        "refused_hosts withheld_files fingerprint",
        "project_loaded project_left_out failed_hooks estimated_usd ended_on_error client_side_only",
    ),
    Score: _row_file("scores.jsonl", "trial_id start_id success gates"),
    Call: _row_file(
        "calls.jsonl",
        "trial_id source state status subagent usage provider_cost_usd cost_usd held_usd error",
        "retry gateway finish_reason estimated_usage estimated_usd",
    ),
}
FILES = (
    *(MANIFEST, README, LOCK, EARLIER_LOCKS, PLAN_TEXT, REPORT_JSON, REPORT_MARKDOWN, REPORT_HTML),
    *(file.name for file in ROW_FILES.values()),
)


class Manifest(BaseModel, extra="forbid"):
    """The contents of `bundle.json`."""

    format: str = FORMAT
    format_version: int = FORMAT_VERSION
    made_with: str  # the version of paircost that wrote the report
    build: dict[str, str] = {}  # numpy's version, and a digest of paircost's code
    checksums: dict[str, str] = {}  # of each document, for a release that cannot write it again word for word
    rehearsal: bool
    plan_text: bool
    missing_pairs: dict[str, list[int]]  # by workload: planned, and with neither a valid attempt nor a registered stop


@dataclass(frozen=True)
class BundleFolder:
    """Where a bundle is."""

    path: Path

    @property
    def manifest(self) -> Path:
        return self.path / MANIFEST
