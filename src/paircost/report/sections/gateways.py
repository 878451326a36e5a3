"""What a gateway hid from the meter, or answered from its own cache."""

from paircost.report.blocks import Paragraph
from paircost.report.model import Report
from paircost.sources.frame import TrialFrame
from paircost.util.wording import join_truncated, pluralize


def add_gateways(report: Report, frame: TrialFrame) -> None:
    """Put the limit of the figures right under the headline."""
    tallies = [pair for run in (frame, *frame.joined_runs) if run.recording for pair in run.recording.arms]
    arms = report.data["client_side_only"] = sorted({arm for arm, tally in tallies if tally.client_side_only})
    if arms:
        text = (
            f"This is the client's side only: the upstream of {join_truncated(arms)} may make paid calls of its own, "
            "which are not counted. To count them, run it as the arm's `proxy`, or give the arm a `ledger`."
        )
        report.summary.append(Paragraph(text, "strong"))
    for arm, tally in tallies:
        if tally.cached_replies:
            report.add_finding(
                "gateway_cache",
                f"{arm}'s gateway answered {tally.cached_replies:,} of {pluralize(tally.replies, 'call')} from its own "
                "cache, at no cost. Repeats of one task can hit such a cache more often than real work does.",
            )
