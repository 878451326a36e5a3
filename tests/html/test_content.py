"""What goes into the page, and what stays out."""

import json
import os
import re
import shutil
from dataclasses import replace

import pytest
from analysis.made_frames import CHEAP, PLAIN, table, trial_rows

from paircost.record.folder import TrialFolder
from paircost.report.build import build_report
from paircost.report.render.html import to_html, trials
from paircost.report.render.html.excerpts import Excerpt, Excerpts
from paircost.sources.frame import counted
from paircost.util.own_files import PAGE, signed


@pytest.fixture
def folder(tmp_path):
    folder = TrialFolder(tmp_path.resolve() / "trial")
    folder.changed_files.mkdir(parents=True)
    return folder


def test_without_details_nothing_that_was_said_or_written_is_there(run):
    whole, bare = run.html(), run.html(details=False)
    for private in ("PROMPT", "ANSWER", "CONTENT", "GATE ", "SYSTEM-", "note.txt", str(run.outside)):
        assert private in whole and private not in bare, private
    assert "1 call, $0.003000." in bare and "done failed, exit 1." in bare and "left out of this copy" in bare
    assert "PRIVATE" not in whole


def test_no_link_is_followed_and_no_name_leads_out(run, folder):
    (folder.changed_files / "link").symlink_to(run.outside / "private.txt")
    (folder.changed_files / "folder").symlink_to(run.outside)
    os.mkfifo(folder.changed_files / "pipe")
    outside = str(run.outside / "private.txt")
    names = ["link", "folder/private.txt", "pipe", outside, os.path.relpath(outside, folder.changed_files), "a\0b"]
    folder.change_list.write_text(json.dumps(dict.fromkeys(names, "added")))
    excerpts = list(Excerpts(folder, 1000).changes())
    assert len(excerpts) == len(names) and all(each.note and not each.text for each in excerpts)
    shutil.rmtree(folder.changed_files)
    folder.changed_files.symlink_to(run.outside)
    folder.change_list.write_text('{"private.txt": "added"}')
    assert list(Excerpts(folder, 1000).changes()) == [Excerpt("added private.txt", "", "behind a link, so not read")]


def test_a_file_is_cut_and_says_so(folder):
    excerpts = Excerpts(folder, 10)
    folder.answer.write_text("start, and then \x1b[31mend\n")
    assert excerpts.of("", folder.answer)[1:3] == ("start, and", "the first 10 of 25 bytes")
    assert excerpts.of("", folder.answer, ending=True)[1:3] == (" end", "the last 10 of 25 bytes")
    folder.answer.write_bytes(b"\x7fELF\0")
    assert excerpts.of("", folder.answer)[1:3] == ("", "binary, 5 bytes")
    folder.change_list.write_text(json.dumps({f"{number}": "deleted" for number in range(45)}))
    assert list(excerpts.changes())[-1].title == "5 more are in changes.json."


@pytest.mark.parametrize("text", ["", "[1]", "7", '{"a": "added"'])
def test_a_damaged_list_of_changes_is_not_taken_for_no_change(folder, text):
    folder.change_list.write_text(text)
    assert list(Excerpts(folder, 10).changes()) == [Excerpt("No list of changes could be read.")]


def test_ten_thousand_trials_are_all_listed_and_a_rare_failure_opens(run, monkeypatch):
    monkeypatch.setattr(trials, "MOST_DETAIL_CHARS", trials.MOST_DETAIL_CHARS // 10)
    example = run.frame.columns["trial"][counted(run.frame.columns)][0]
    costs, success = [1 + number % 97 / 100 for number in range(5000)], [1] * 3977 + [0] + [1] * 1022
    rows = trial_rows(plain=costs, cheap=costs[::-1], success={"cheap": success})
    frame = table([row | {"trial": example} for row in rows])
    page = to_html(build_report(frame), replace(frame, recording=run.frame.recording))
    opened = page.count('<div class="trial"')
    assert page.count('class="line"') == 10_000 and f"only {opened} of the trials open" in page
    assert '<div class="trial" id="t8977">' in page and len(page) < 2_500_000
    assert "Listed here: 1,000 of the 10,000 trials" in to_html(build_report(frame), frame)


def test_many_workloads_keep_the_pooled_row_and_say_what_is_left_out():
    frame = table(*(trial_rows(f"w{number}", plain=[3, 4, 5], cheap=[1, 2, 2]) for number in range(600)))
    page = to_html(build_report(frame), frame)
    assert '<div class="row pooled">' in page and len(page) < 1_000_000
    for note in ("60 of the 601 rows", "12 of the 600 comparisons", "Left out of this table: 101 rows"):
        assert note in page


def test_the_command_writes_the_page_and_says_what_it_holds(run):
    page = run.project.results / "report.html"
    page.write_text(run.html())
    done = run.project.cli("report", run.project.results, "--html", page, "--json")
    assert page.read_text(encoding="utf-8") == signed(run.html(), PAGE)
    assert json.loads(done.stdout)["name"] == "test" and "It holds prompts" in done.stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--html", "results/test/record.sqlite"], "would overwrite the source"),
        (["--html", "plan.toml", "--prices", "plan.toml"], "would overwrite the source"),
        (["--html", "nowhere/report.html"], "there is no folder nowhere"),
        (["--html", "both", "--markdown", "./both"], "both name"),
    ],
)
def test_a_slip_in_the_files_name_loses_nothing(run, options, cause):
    assert cause in run.project.cli("report", "results/test", *options, status=2).stderr


def test_a_grind_has_its_status_in_place_of_a_verdict(project):
    project.write("pool.csv", "task\na\nb\n")
    project.plan(workloads={"fix": {"tasks": "pool.csv", "passes_untouched": True}})
    project.agent("call(); open(os.environ['PAIRCOST_TRIAL'], 'w').close(); solve()")
    project.cli("grind", "plan.toml")
    project.cli("report", "results/test-grind", "--html", "grind.html")
    page = (project.path / "grind.html").read_text(encoding="utf-8")
    assert "<strong>2 of 2 tasks are banked" in page and "The delivered patch" in page and "Cost per trial" not in page


def test_names_that_read_like_the_reports_own_words_do_not_change_its_layout():
    frame = table(trial_rows(plain=PLAIN, **{"no. 1 (interval x), up to 2": CHEAP}))
    page = to_html(build_report(frame), frame)
    assert '<strong>no. 1 (interval x), up to 2 costs 29.4% less than plain <span class="aside">(interval -' in page
    assert re.findall(r'<a href="#s\d">(.*?)</a>', page)[:3] == ["Cost per trial", "Pair by pair", "Success"]
