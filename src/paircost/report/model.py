"""A report, before any view is drawn."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from paircost.finding import Finding
from paircost.plan.design import ANALYSIS_KEYS
from paircost.report.blocks import Block, Heading, Legend, Paragraph, Table
from paircost.report.figures import dollars
from paircost.util.printable import printable
from paircost.util.wording import pluralize

if TYPE_CHECKING:  # it brings in numpy, which those who only draw blocks do not need
    from paircost.analysis.analyse import Analysis
    from paircost.analysis.results import Decision

FORMAT_VERSION = 1
REHEARSAL = "REHEARSAL: a scripted provider made these figures. They say nothing about any model."
REHEARSAL_MARK = Paragraph(REHEARSAL, "strong")
_MOST_SHOWN_OF_A_KIND = 40
_BRIEF_ROWS, _BRIEF_FINDINGS, _BRIEF_LENGTH = 9, 3, 300
_SAID_ELSEWHERE = ("too_few_pairs", "no_variation", "zero_baseline", "verdict_withheld")  # in the headline


def recommended(decisions: "Sequence[Decision]", baseline: str) -> str | None:
    """Return the cheapest arm to switch to, the baseline if every arm loses to it, and otherwise None."""
    if winners := [each for each in decisions if each["decision"] == "switch"]:
        return min(winners, key=lambda each: each["change_pct"] or 0)["arm"]
    return baseline if {each["decision"] for each in decisions} == {"keep"} else None


@dataclass
class Report:
    """An analysis with its text. Whatever is appended to `findings`, `sections` or `data` shows in the views."""

    title: str
    rehearsal: bool
    analysis: "Analysis"
    decisions: "list[Decision]"
    byline: str = ""
    summary: list[Block] = field(default_factory=list)  # above the findings
    findings: list[Finding] = field(default_factory=list)
    sections: list[Block] = field(default_factory=list)  # below the findings
    data: dict[str, Any] = field(default_factory=dict)  # further keys of the JSON

    @property
    def against_treatment(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.against_treatment]

    @property
    def recommended(self) -> str | None:
        return recommended(self.decisions, self.analysis.baseline)

    def add_finding(self, kind: str, message: str, *, against_treatment: bool = False, quote: str = "") -> None:
        self.findings.append(Finding(kind, message, against_treatment, quote))

    def without_quotes(self) -> "Report":
        """Return a copy with no text that an agent, an upstream, a gate or a hook produced."""
        summary, sections = (
            [block for block in blocks if not (isinstance(block, Paragraph) and block.quotes_the_run)]
            for blocks in (self.summary, self.sections)
        )
        findings = [replace(finding, quote="") for finding in self.findings]
        return replace(self, summary=summary, findings=findings, sections=sections)

    def blocks(self) -> list[Block]:
        mark = [REHEARSAL_MARK] * self.rehearsal
        return [self._title(), *mark, *self.summary, *self._finding_blocks(), *self.sections, *mark]

    def brief_blocks(self) -> list[Block]:
        """Return what fits one screen: the decision, its table, and the findings that matter most."""
        top = list(takewhile(lambda block: not isinstance(block, Heading), self.summary))
        tables = [block.shortened(_BRIEF_ROWS, 1) for block in self.summary if isinstance(block, Table)][:1]
        legend = [block for block in self.summary if isinstance(block, Legend)] * (len(self.decisions) == 1)
        first_of_kind = {each.kind: each for each in reversed(self._by_weight()) if each.kind not in _SAID_ELSEWHERE}
        shown = [each for each in self._by_weight() if first_of_kind.get(each.kind) is each][:_BRIEF_FINDINGS]
        rest = len(self.findings) - len(shown)
        more = f"{pluralize(rest, 'more finding')}, " if rest and shown else ""
        spent = f"Spent {dollars(spend)} in all. " if (spend := self.data.get("spend_usd")) else ""
        if self.analysis.leaves_out_trials:
            spent += f"The stopping rule would have spent {dollars(self.analysis.used_spend_usd)}. "
        foot = Paragraph(f"{spent}`paircost report --full` has {more}every figure and the method.")
        items = [Paragraph(printable(_marked(each), _BRIEF_LENGTH), "item") for each in shown]
        mark = [REHEARSAL_MARK] * self.rehearsal
        return [self._title(), *mark, *top, *tables, *legend, *items, foot, *mark]

    def as_json(self) -> dict[str, Any]:
        analysis = self.analysis
        return {
            "format_version": FORMAT_VERSION,
            "name": self.title,
            "rehearsal": self.rehearsal,
            "exploratory": bool(analysis.departures),
            "decisions": self.decisions,
            "recommended": self.recommended,
            "used_spend_usd": analysis.used_spend_usd,
            "baseline": analysis.baseline,
            "metric": analysis.metric,
            **analysis.design.model_dump(include=ANALYSIS_KEYS),
            "comparisons": analysis.comparisons,
            "pooled": analysis.pooled,
            "arms": analysis.arms,
            "workloads": analysis.workloads,
            **self.data,
            "findings": [finding.as_json() for finding in self.findings],
        }

    def _title(self) -> Heading:
        return Heading(self.title, 1, byline=self.byline)

    def _by_weight(self) -> list[Finding]:
        return sorted(self.findings, key=lambda finding: not finding.against_treatment)

    def _finding_blocks(self) -> list[Block]:
        blocks: list[Block] = [Heading("Findings", id="findings")] if self.findings else []
        seen: Counter[str] = Counter()
        for finding in self._by_weight():
            seen[finding.kind] += 1
            if seen[finding.kind] <= _MOST_SHOWN_OF_A_KIND:
                blocks.append(Paragraph(_marked(finding), "item"))
        for kind, number in seen.items():
            if number > _MOST_SHOWN_OF_A_KIND:
                rest = number - _MOST_SHOWN_OF_A_KIND
                blocks.append(Paragraph(f"{rest:,} more of the kind {kind} are in the JSON report.", "item"))
        return blocks


def _marked(finding: Finding) -> str:
    return "Against the treatment: " * finding.against_treatment + finding.text
