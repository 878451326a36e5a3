"""What a report says about the run itself, from its record."""

from paircost.report.audit.conduct import add_conduct
from paircost.report.audit.cross_checks import add_cross_checks
from paircost.report.audit.money import add_breakdown
from paircost.report.audit.provenance import add_provenance
from paircost.report.audit.scoring import add_scoring
from paircost.report.audit.starts import add_split_starts
from paircost.report.audit.validity import add_validity
from paircost.report.model import Report
from paircost.sources.summary import RecordSummary


def add_audit(report: Report, run: RecordSummary) -> None:
    add_breakdown(report, run)
    add_cross_checks(report, run)
    add_validity(report, run)
    add_scoring(report, run)
    add_conduct(report, run)
    add_split_starts(report, run)
    add_provenance(report, run)
