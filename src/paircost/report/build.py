"""Building a report from trials: the analysis, then each section in order."""

from dataclasses import replace

import numpy as np

from paircost.analysis.analyse import Choices, analyse
from paircost.analysis.scores import Scores, has_claims, has_stages
from paircost.report.blocks import Heading, Paragraph
from paircost.report.byline import byline
from paircost.report.model import Report
from paircost.report.sections.audit import add_conduct, add_provenance, add_scoring
from paircost.report.sections.decisions import decision_table, decisions_of, headlines
from paircost.report.sections.gateways import add_gateways
from paircost.report.sections.method import method_note
from paircost.report.sections.money import add_breakdown, add_cross_checks, add_spend
from paircost.report.sections.solvers import add_solvers
from paircost.report.sections.sources import add_sources
from paircost.report.sections.stages import add_claims, add_stages
from paircost.report.sections.tables import cost_section, sensitivity_section, success_section
from paircost.report.sections.validity import add_split_starts, add_validity
from paircost.report.sections.verdicts import analysis_findings, unfinished
from paircost.sources.frame import TrialFrame
from paircost.sources.tallies import RecordSummary

_AS_REGISTERED = Choices()


def build_report(frame: TrialFrame, choices: Choices = _AS_REGISTERED, *, reporter: str | None = None) -> Report:
    analysis = analyse(frame, choices)
    report = Report(frame.name, frame.rehearsal, analysis, decisions_of(analysis), byline(frame, reporter))
    if frame.plan and frame.plan.question:
        report.summary.append(Paragraph(" ".join(frame.plan.question.split())))
    if analysis.departures:
        report.summary.append(Paragraph("EXPLORATORY: this is not the analysis that the plan registered.", "strong"))
    if unfinished(analysis):
        report.summary.append(Paragraph("INCOMPLETE: fewer pairs than planned, so the answer may change.", "strong"))
    report.summary += headlines(analysis, report.decisions)
    add_gateways(report, frame)
    if frame.registration is None and choices.baseline is None and analysis.baseline != "baseline":
        report.summary.append(Paragraph(f"{analysis.baseline} is taken as the baseline. --baseline names another."))
    report.findings += frame.findings
    report.findings += analysis_findings(analysis)
    if analysis.comparisons:
        report.sections += success_section(analysis)
    _add_outcomes(report, frame)
    if analysis.comparisons:
        report.sections += sensitivity_section(analysis)
        arms = 1 + len(analysis.pooled or analysis.comparisons)
        report.sections += [Heading("Method"), Paragraph(method_note(analysis.design, arms))]
    add_spend(report, frame)
    if frame.recording:
        _add_audit(report, frame.recording)
    for run in frame.joined_runs:
        if run.recording:
            alone = Report(run.name, run.rehearsal, analysis, [])
            _add_audit(alone, run.recording)
            report.findings += [replace(each, message=f"{run.name}: {each.message}") for each in alone.findings]
            report.summary += [block for block in alone.summary if block not in report.summary]
    if analysis.comparisons:  # last, so that whatever qualifies the headline stands under it in every view
        report.summary += [*decision_table(analysis, report.decisions), *cost_section(analysis)]
    return report


def _add_outcomes(report: Report, frame: TrialFrame) -> None:
    """Add the sections on gates, claims and tasks, each only where the source has something for it."""
    report.data |= {key: [] for key in ("stages", "claims", "overlap", "ratios", "cliffs", "task_tables")}
    if not report.analysis.arms:
        return
    # In a grind a later arm meets only what earlier ones failed.
    comparable = "handed_draft" not in frame.columns
    staged, claims = has_stages(frame), has_claims(frame)
    pool = comparable and any(row["unit"] == "task" for row in report.analysis.comparisons)
    pool = pool and (staged or not np.isnan(frame.columns["success"]).all())
    if not (staged or claims or pool):
        return
    scores = Scores.of(frame, report.analysis.baseline)
    if staged:
        add_stages(report, scores, comparable)
    if claims:
        add_claims(report, scores)
    if pool:
        add_solvers(report, scores)


def _add_audit(report: Report, run: RecordSummary) -> None:
    add_breakdown(report, run)
    add_cross_checks(report, run)
    add_sources(report, run)
    add_validity(report, run)
    add_scoring(report, run)
    add_conduct(report, run)
    add_split_starts(report, run)
    add_provenance(report, run)
