"""What a report says about the run itself, from its record."""

from paircost.pricing.book import PriceBook
from paircost.record.recording import Recording
from paircost.report.audit.conduct import add_conduct
from paircost.report.audit.cross_checks import add_cross_checks
from paircost.report.audit.money import add_breakdown
from paircost.report.audit.provenance import add_provenance
from paircost.report.audit.scoring import add_scoring
from paircost.report.audit.starts import add_split_starts
from paircost.report.audit.validity import add_validity
from paircost.report.model import Report


def add_audit(report: Report, recording: Recording, prices: PriceBook) -> None:
    add_breakdown(report, recording, prices)
    add_cross_checks(report, recording)
    add_validity(report, recording)
    add_scoring(report, recording)
    add_conduct(report, recording)
    add_split_starts(report, recording)
    add_provenance(report, recording)
