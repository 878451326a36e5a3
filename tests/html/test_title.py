"""Each view says when its result was measured and by which version, and a page names no option."""

import io
import re
from copy import copy
from dataclasses import replace
from datetime import date
from importlib.metadata import version

from analysis.made_frames import CHEAP, PLAIN, table, trial_rows
from rich.console import Console

from paircost.finding import Finding
from paircost.report.build import build_report
from paircost.report.render.html import to_html
from paircost.report.render.markdown import to_markdown
from paircost.report.render.terminal import print_report


def views(frame):
    report, console = build_report(frame), Console(file=io.StringIO(), width=80)
    print_report(report, console, full=False)
    page = re.sub("<[^>]*>", "", to_html(report, frame).partition("</style>")[2])
    return " ".join(console.file.getvalue().split()), to_markdown(report), page


def test_a_run_is_dated_by_its_record_in_every_view(run):
    recording = run.frame.recording
    today = f"Run {recording.starts[0].created_at.date()}"
    assert all(today in view and f"with paircost {version('paircost')}" in view for view in views(run.frame))
    tally = copy(recording.tally)
    tally.days = {date(2026, 3, 9), date(2026, 3, 1), date(2026, 3, 4)}
    starts = [start.model_copy(update={"version": "0.0.1"}) for start in recording.starts]
    for view in views(replace(run.frame, recording=replace(recording, starts=starts, tally=tally))):
        assert f"Run 2026-03-01 to 2026-03-09 with paircost 0.0.1, reported by {version('paircost')}" in view


def test_a_table_has_the_day_of_its_report():
    for view in views(table(trial_rows(plain=PLAIN, cheap=CHEAP))):
        assert re.search(rf"Reported \d{{4}}-\d\d-\d\d by paircost {version('paircost')}", view)


def test_advice_on_options_is_for_the_terminal_and_not_the_page():
    rows = trial_rows(repeats=1, success={"cheap": [0, 1] * 32}, plain=PLAIN * 8, cheap=CHEAP * 8)
    findings = [Finding("estimate", f"Note {number}. Give --input-share 0.35. It matters.") for number in range(45)]
    terminal, _, page = views(replace(table(rows), findings=findings))
    assert "--baseline" in terminal and "--input-share" in terminal
    assert "plain is taken as the baseline." in page and "Note 0. It matters." in page
    assert not re.search("--[a-z]", page)
