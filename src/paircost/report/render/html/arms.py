"""The decision on each of several arms, with its figures and its reason in one place."""

from collections.abc import Sequence
from dataclasses import replace

from paircost.report.blocks import Block, Paragraph, Table
from paircost.report.model import Report
from paircost.report.render.html.charts import ArmDecision, ArmDecisions, Tone
from paircost.report.sections.decisions import ranked

TONES: dict[str, Tone] = {"switch": "good", "keep": "bad", "undecided": "doubt"}
_MOST_IN_VIEW, _FEWEST_IN_VIEW = 8, 3


def arm_decisions(report: Report, blocks: Sequence[Block]) -> tuple[ArmDecisions, list[Block]]:
    """Join the section's table with its list of reasons. Also return a table of the arms past the end of that list."""
    table = next(block for block in blocks if isinstance(block, Table))
    reasons = [block.text for block in blocks if isinstance(block, Paragraph) and block.style == "item"]
    arms = []
    for decision, (arm, word, *cells), reason in zip(ranked(report.decisions), table.rows, reasons, strict=False):
        tone = "baseline" if arm in report.analysis.dropped else TONES[decision["decision"]]
        figures = list(zip(table.header[table.text_columns :], cells, strict=True))
        arms.append(ArmDecision(arm, word, tone, figures, reason.removeprefix(f"{arm}: ")))
    in_view = len(arms)
    if in_view > _MOST_IN_VIEW:
        in_view = next((at for at, each in enumerate(arms) if each.tone == "baseline"), _MOST_IN_VIEW)
        in_view = min(max(in_view, _FEWEST_IN_VIEW), _MOST_IN_VIEW)
    caption = f"Each figure is the arm's change from {report.analysis.baseline}, on the pairs that both ran."
    caption += " A dropped arm left the race early, to save money, and has no decision." * bool(report.analysis.dropped)
    rest = table.rows[len(arms) :]
    return ArmDecisions(arms[:in_view], arms[in_view:], caption), [replace(table, rows=rest)] * bool(rest)
