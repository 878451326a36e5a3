"""What a trial opens to on the page, and the report's section on sources."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.project import Project
from support.upstream import Upstream

from paircost.rehearsal.script import Script
from paircost.report.build import build_report
from paircost.report.render.html import to_html
from paircost.report.render.html.diffs import diff_lines
from paircost.report.sections import sources
from paircost.sources.load import load_sources
from paircost.sources.options import SourceOptions

MARKUP = "</pre><img src=x>"
EDIT = f"sed -i 's/^line 50$/changed/' a.txt; touch done.txt; echo '{MARKUP}'"


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    """Two pairs on `shell`, in which only the baseline's first command prints a lot."""
    with Upstream() as upstream:
        project = Project(tmp_path_factory.mktemp("steps"), upstream)
        project.write("repo/a.txt", "".join(f"line {number}\n" for number in range(1, 101)))
        project.use_client("shell", "test-model")
        project.plan(arms={"plain": {"env": {"LINES": "3000"}}, "new": {"env": {"LINES": "3"}}})
        upstream.default = Script(("seq $(printenv LINES)", EDIT))
        project.run()
    return project


def frame_of(project):
    return load_sources([project.results], SourceOptions())


def test_a_trial_has_its_cost_beside_its_partners_its_rates_a_diff_and_its_steps(ran, show):
    frame = frame_of(ran)
    page = show(to_html(build_report(frame), frame))
    page.click(".trials > summary")
    page.locator("summary.line:has-text('new')").first.click()
    trial = page.locator(".trial:visible")
    costs = {each["arm"]: each["cost_usd"] for each in ran.trials() if each["pair"] == 1}
    totals = [float(cell.removeprefix("$")) for cell in trial.locator(".calls tfoot td").all_inner_texts()[1:]]
    assert totals == pytest.approx([costs["new"], costs["plain"]], rel=0.01)
    assert trial.locator(".calls tbody tr").count() == 3
    assert re.search(r"output\s+\d+\s+\$10\.00", trial.inner_text())
    assert trial.locator("p:text-is('Prompt') + pre").inner_text() == "Fix it."
    assert trial.locator(".diff :is(del, ins)").all_inner_texts() == ["-line 50", "+changed"]
    assert trial.locator(".diff > *").count() == 9
    assert EDIT in trial.locator(".step").nth(1).inner_text()
    assert MARKUP in trial.locator(".step").nth(2).inner_text()
    assert (page.locator("img").count(), page.evaluate("document.documentElement.scrollWidth")) == (0, 360)
    trial.locator(".calls th a").click()
    assert page.locator(".trial:visible").count() == 2
    assert "printenv" not in to_html(build_report(frame), frame, details=False)


def test_the_report_names_the_source_of_a_saving_and_its_parts_add_up(ran):
    report = ran.report()
    ((row,), (money,)) = report["by_source"], report["money"]
    assert (row["pairs"], row["sources"][0]["source"]) == (2, "tool:bash")
    assert row["sources"][0]["difference"] == pytest.approx(money["usd"]["difference"], rel=0.1)
    for side in ("baseline", "arm"):
        assert sum(source[side] for source in row["sources"]) == pytest.approx(money["usd"][side])
    spend = json.loads(ran.cli("spend", ran.results, "--json").stdout)
    assert sum(source["usd"] for source in spend["by_source"]) == pytest.approx(report["spend_usd"])


def test_a_large_record_is_sampled_and_says_so(ran, monkeypatch):
    monkeypatch.setattr(sources, "_LEAST_PAIRS", 1)
    monkeypatch.setattr(sources, "MOST_BYTES_READ", 1_000)
    said = [getattr(block, "text", "") for block in build_report(frame_of(ran)).sections]
    assert any("a sample of 1 of the 2 pairs" in text for text in said)


def test_a_damaged_transcript_costs_the_report_only_that_section(ran):
    path = next(ran.results.glob("trials/*/transcript.jsonl"))
    whole = path.read_bytes()
    path.write_bytes(b"no\n")
    try:
        frame = frame_of(ran)
        assert "is damaged at line 1" in to_html(build_report(frame), frame)
    finally:
        path.write_bytes(whole)


@given(*[st.lists(st.sampled_from("abc"), max_size=30)] * 2)
def test_a_diff_leads_from_the_old_text_to_the_new(old, new):
    made, at = [], 0
    for line in diff_lines("\n".join(old), "\n".join(new)):
        if line.startswith("@"):
            unchanged = int(line.split()[-1]) - 1 - len(made)
            made, at = made + old[at : at + unchanged], at + unchanged
            continue
        if line[0] != "+":
            assert old[at] == line[1:]
            at += 1
        made += [line[1:]] * (line[0] != "-")
    assert made + old[at:] == new
