"""The page in headless Chromium."""

from dataclasses import replace

import pytest
from analysis.made_frames import CHEAP, PLAIN, table, trial_rows

from paircost.analysis.analyse import Choices
from paircost.report.build import build_report
from paircost.report.render.html import to_html

OPEN_ALL = "document.querySelectorAll('details').forEach(each => each.open = true)"
OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
BRIGHTNESS = """() => ['backgroundColor', 'color'].map(
    name => getComputedStyle(document.body)[name].match(/\\d+/g).reduce((sum, part) => sum + part / 3, 0))"""


def test_the_verdict_is_on_a_phones_first_screen_and_the_rest_follows_in_order(run, show):
    page = show(run.html())
    verdict = page.locator(".answer")
    assert "it never succeeded" in verdict.inner_text()
    assert verdict.bounding_box()["y"] + verdict.bounding_box()["height"] < page.viewport_size["height"]
    assert page.locator("h2").all_inner_texts()[:9] == [
        *["Cost per trial, against plain", "Pair by pair", "Where the money went: new", "Success, against plain"],
        *["Dollars per success", "Gate by gate", "Findings", "Invalid attempts", "Amendment 1"],
    ]
    assert page.locator("section:has(figure)").count() == 5
    assert "REHEARSAL" not in page.content().partition("</style>")[2]


def test_a_trial_opens_to_its_calls_changes_and_gates_which_stay_text(run, show):
    page = show(run.html())
    assert not page.locator(".trial").first.is_visible()
    page.click(".trials > summary")
    page.locator("summary.line:has(.failed)").last.click()
    text = page.locator(".trial:visible").inner_text()
    for expected in ("1 call, $0.003000.", "added <b>note.txt", "done failed, exit 1.", "not followed"):
        assert expected in text
    for start in ("PROMPT ", "ANSWER ", "GATE ", "CONTENT \\u202e"):
        assert start + run.markup in text
    page.evaluate(OPEN_ALL)
    assert (page.title(), page.locator("img, script").count()) == ("test · paircost", 0)
    assert page.evaluate(OVERFLOW) == 0


@pytest.mark.parametrize("by", ["finger", "keyboard"])
def test_a_pair_leads_to_its_trial(run, show, by):
    page = show(run.html())
    first, second, _ = page.locator(".pairs a").all()
    assert second.get_attribute("aria-label") == "pair 2: plain $0.00300; new $0.00300, failed"
    if by == "finger":
        second.click()
    else:
        first.focus()
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
    assert "pair 2, attempt 1" in page.locator(".trial:visible").inner_text()
    assert page.locator("[open] > summary.line span").all_inner_texts() == ["pair 2", "new", "failed", "$0.00300"]


def test_the_policy_would_stop_a_script_that_got_in(run, browser):
    page = browser.new_page()
    page.set_content(run.html().replace("<main>", "<main><script>document.title = 'ran'</script>"))
    assert page.title() == "test · paircost"


def test_long_and_marked_up_names_stay_text_and_on_the_screen(run, show):
    arms = {run.markup: PLAIN, "W" * 120: CHEAP}
    frame = replace(table(trial_rows("M" * 200, **arms), trial_rows(run.markup, 2, **arms)), name=run.markup)
    page = show(to_html(build_report(frame, Choices(baseline=run.markup)), frame))
    page.evaluate(OPEN_ALL)
    assert (page.inner_text("h1"), page.locator("img, script").count()) == (run.markup, 0)
    for width in (320, 700, 1300):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.evaluate(OVERFLOW) == 0


@pytest.mark.parametrize(
    ("media", "scheme", "dark"), [("screen", "light", False), ("screen", "dark", True), ("print", "dark", False)]
)
def test_a_rehearsal_is_marked_on_every_chart_in_every_medium(run, show, media, scheme, dark):
    frame = replace(run.frame, rehearsal=True)
    page = show(to_html(build_report(frame), frame))
    page.emulate_media(media=media, color_scheme=scheme)
    paper, ink = page.evaluate(BRIGHTNESS)
    assert (ink - paper if dark else paper - ink) > 200
    assert page.title().startswith("REHEARSAL") and page.locator(".banner").is_visible()
    assert page.locator(".card:has(.stamp:visible):has(.tag:visible)").count() == page.locator(".card").count() == 5


def test_a_folded_table_is_printed(show):
    frame = table(*(trial_rows(f"w{number}", plain=PLAIN, cheap=CHEAP) for number in range(30)))
    page = show(to_html(build_report(frame), frame))
    shown = "document.querySelector('main .fold').offsetHeight > 300"
    assert not page.evaluate(shown)
    page.emulate_media(media="print")
    assert page.evaluate(shown)
