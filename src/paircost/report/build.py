"""A frame of trials as a report."""

import numpy as np

from paircost.analysis.analyse import Choices, analyse
from paircost.report.blocks import Heading, Paragraph
from paircost.report.figures import dollars
from paircost.report.findings import analysis_findings, unfinished
from paircost.report.headline import headlines
from paircost.report.method import method_note
from paircost.report.model import Finding, Report
from paircost.report.tables import cost_section, sensitivity_section, success_section
from paircost.sources.frame import TrialFrame

_AS_REGISTERED = Choices()


def build_report(frame: TrialFrame, choices: Choices = _AS_REGISTERED) -> Report:
    analysis = analyse(frame, choices)
    report = Report(frame.name, frame.rehearsal, analysis)
    if frame.plan and frame.plan.question:
        report.summary.append(Paragraph(" ".join(frame.plan.question.split())))
    if analysis.departures:
        report.summary.append(Paragraph("EXPLORATORY: this is not the analysis that the plan registered.", "strong"))
    if unfinished(analysis):
        report.summary.append(Paragraph("INCOMPLETE: fewer pairs than planned, so the answer may change.", "strong"))
    report.summary += headlines(analysis)
    if frame.plan is None and choices.baseline is None:
        report.summary.append(Paragraph(f"{analysis.baseline} is taken as the baseline; --baseline names another."))
    report.findings += [Finding(kind, message) for kind, message in frame.findings]
    report.findings += analysis_findings(analysis)
    if analysis.comparisons:
        report.summary += cost_section(analysis)
        report.sections += [*success_section(analysis), *sensitivity_section(analysis)]
        report.sections += [Heading("Method"), Paragraph(method_note(analysis))]
    _add_spend(report, frame)
    return report


def _add_spend(report: Report, frame: TrialFrame) -> None:
    if frame.recording is None:
        costs = frame.columns["cost_usd"]
        unknown = int(np.isnan(costs).sum())
        total = float(np.nansum(costs)) if unknown < len(costs) else None
        report.data["spend_usd"] = total
        text = f"The rows' costs add up to {dollars(total)}." if total is not None else "No row has a cost."
        if unknown and total is not None:
            text += f" The true total is higher: {unknown:,} of the costs are unknown."
    else:
        spend = frame.recording.spend
        report.data |= {
            "spend_usd": float(spend.recorded),
            "spend_certain_usd": float(spend.certain),
            "spend_held_usd": float(spend.held),
        }
        text = f"{dollars(spend.recorded)}, warm-ups and invalid attempts included."
        if spend.certain != spend.held:
            text += (
                f" Some calls' cost is unknown: {dollars(spend.certain)} is certain, "
                f"and {dollars(spend.held)}, the worst case, counts against the cap."
            )
        if frame.rehearsal:
            text += " These dollars are simulated: nothing was spent."
    report.sections += [Heading("Spend"), Paragraph(text)]
