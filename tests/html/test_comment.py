"""The Markdown as a pull-request comment."""

import re
from dataclasses import replace

import pytest
from analysis.made_frames import CHEAP, PLAIN, table, trial_rows
from markdown_it import MarkdownIt
from support.upstream import error

from paircost.finding import Finding
from paircost.report.blocks import Heading, Paragraph, Table
from paircost.report.build import build_report
from paircost.report.model import REHEARSAL
from paircost.report.render.markdown import blocks_to_markdown, to_markdown

GITHUBS_LIMIT = 65_536


def in_view(markdown):
    return re.sub(r"(?s)<details>.*?</details>", "", MarkdownIt().enable("table").render(markdown))


def test_the_verdict_and_findings_are_in_view_and_nothing_is_lost_in_the_fold():
    frame = table(trial_rows(plain=PLAIN, cheap=CHEAP, success={"cheap": [0] * 7 + [1]}))
    report = build_report(replace(frame, rehearsal=True))
    text = to_markdown(report)
    shown = in_view(text)
    assert "Keep plain" in shown and "<li>Against the treatment" in shown and shown.count(REHEARSAL) == 2
    assert shown.count("<table>") == 1 and "Method" not in shown
    assert all(blocks_to_markdown([block]) in text for block in report.blocks())


def test_hundreds_of_workloads_fit_with_the_pooled_row_and_the_spend():
    frame = table(*(trial_rows(f"工作{number}", plain=[3, 4, 5], cheap=[1, 2, 2]) for number in range(700)))
    text = to_markdown(report := build_report(frame))
    whole = to_markdown(report, whole=True)
    assert "Left out" not in whole and all(f"| 工作{number} |" in whole for number in range(700))
    assert GITHUBS_LIMIT / 2 < len(text.encode()) < GITHUBS_LIMIT
    assert "| (pooled) | 2,100 |" in text and "Left out to fit a comment" in text and "add up to" in text
    assert len(in_view(text)) < 4_000


@pytest.mark.parametrize("letters", ["some words ", "*" * 5, "\U000e0001"])
def test_any_report_fits(letters):
    report, long = build_report(table(trial_rows(plain=PLAIN, cheap=CHEAP))), letters * 200
    report.findings += [Finding(f"kind {number}", long) for number in range(20)]
    report.findings.append(Finding("upstream_400", "Rejected.", against_treatment=True))
    report.sections += [Heading(long), Paragraph(long), Table([long] * 2, [[long] * 2] * 2)] * 12
    text = to_markdown(report)
    assert len(text.encode()) < GITHUBS_LIMIT and text.endswith("</details>\n")
    assert "cheap costs 29.4% less" in text and "Against the treatment: Rejected." in text


def test_no_text_from_the_run_is_quoted_unless_asked_for(project):
    project.upstream.answer_calls(lambda number, _seen: error(400, "canaryerror") if number == 1 else None)
    project.agent("call(system='canaryprompt' + 'x' * (os.getpid() % 500)); call(); solve()")
    project.run()
    for name, options in (("plain.md", ()), ("quoted.md", ("--quotes",))):
        printed = project.cli("report", project.results, "--markdown", name, *options).stdout
    for shared in (project.path / "plain.md", project.results / "result.md"):
        text = shared.read_text()
        assert "with 400" in text and "forms of its system prompt" in text and "canary" not in text
    for text in (printed, (project.path / "quoted.md").read_text(), str(project.report()["findings"])):
        assert "canaryerror" in text and "Where one has" in " ".join(text.split())
