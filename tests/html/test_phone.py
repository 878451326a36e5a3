"""The page on a narrow screen: everything is in view, whole, and large enough to touch."""

import pytest
from analysis.made_frames import CHEAP, PLAIN, table, trial_rows

from paircost.analysis.analyse import Choices
from paircost.report.build import build_report
from paircost.report.render.html import to_html

# Each number that is split over two lines or reaches past its box, each word stood on end, and each small target.
FAULTS = r"""() => {
    document.querySelectorAll('details').forEach(each => each.open = true);
    const faults = [], page = document.documentElement, range = document.createRange();
    for (const box of [page, ...document.querySelectorAll('.table')])
        if (box.scrollWidth > box.clientWidth) faults.push(`scrolls: ${box.innerText.slice(0, 40)}`);
    const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    for (let text; text = texts.nextNode();) {
        if (text.parentElement.closest('pre, nav, title, .stamp')) continue;
        const box = (text.parentElement.closest('td, .card') || page).getBoundingClientRect();
        for (const found of text.data.matchAll(/(?<!\S)[-+$]*\d[\d.,\/]{0,12}%?(?!\w)|\b[a-z]{4,12}\b/gi)) {
            range.setStart(text, found.index);
            range.setEnd(text, found.index + found[0].length);
            const parts = [...range.getClientRects()].filter(part => part.width);
            if (parts.some(part => part.top != parts[0].top || part.left < box.left - 1 || part.right > box.right + 1))
                faults.push(`cut: ${found[0]} in ${text.parentElement.outerHTML.slice(0, 80)}`);
        }
    }
    for (const target of document.querySelectorAll('a[href], summary, [tabindex]')) {
        const {width, height} = target.getBoundingClientRect();
        if (width && Math.min(width, height) < 23.9 || target.tabIndex < 0) faults.push(`small: ${target.outerHTML}`);
    }
    return faults;
}"""


def page_of(frame, **choices):
    return to_html(build_report(frame, Choices(**choices)), frame)


def race():
    """One cheap arm wins, and twelve dear ones do not run for long."""
    base = [cost * (1 + at % 5 / 10) for at, cost in enumerate(PLAIN * 10)]
    dear = {
        f"DeepSeek-V{arm}.5": [(1 + arm / 10) * cost * (1 + at % 2) for at, cost in enumerate(base[::-1])]
        for arm in range(12)
    }
    return table(trial_rows(repeats=1, plain=base, winner=[cost / 5 for cost in CHEAP * 10], **dear))


def workloads():
    sizes = {"read-a-long-log": 0.00001, "refactor": 3000}
    rows = [
        trial_rows(name, plain=[size * cost for cost in PLAIN], cheap=[size * cost for cost in CHEAP], same=PLAIN[::-1])
        for name, size in sizes.items()
    ]
    return table(*rows)


@pytest.mark.parametrize("name", ["run", "workloads", "race"])
def test_nothing_is_cut_or_too_small_to_touch(run, show, name):
    pages = {
        "run": run.html,
        "workloads": lambda: page_of(workloads()),
        "race": lambda: page_of(race(), stopping="race"),
    }
    page = show(pages[name]())
    for width in (360, 660, 1000):
        page.set_viewport_size({"width": width, "height": 740})
        assert page.evaluate(FAULTS) == [], width


def test_a_wide_table_names_each_figure_on_a_phone_and_is_a_table_on_a_desk(show):
    page = show(page_of(workloads()))
    verdict = page.locator("td[data-head=Verdict]").first
    name = "cell => getComputedStyle(cell, '::before').content"
    assert (verdict.evaluate(name), page.locator("th:text-is('Verdict')").is_visible()) == ('"Verdict"', False)
    page.set_viewport_size({"width": 1000, "height": 740})
    assert (verdict.evaluate(name), page.locator("th:text-is('Verdict')").is_visible()) == ("none", True)


@pytest.mark.parametrize(
    ("costs", "words", "tone"),
    [
        (CHEAP * 5, "Switch to new.", "good"),
        ([2 * cost for cost in PLAIN * 5], "Keep plain.", "bad"),
        (PLAIN[::-1] * 5, "Not yet known.", "doubt"),
    ],
)
def test_the_decision_and_its_figures_are_on_the_first_screen(show, costs, words, tone):
    page = show(page_of(table(trial_rows(plain=PLAIN * 5, new=costs))))
    assert page.inner_text(f".answer.{tone} strong").strip() == words
    figures = page.locator(".figures").bounding_box()
    assert figures["y"] + figures["height"] < page.viewport_size["height"]


def test_a_race_shows_its_contenders_and_folds_the_arms_that_it_dropped(show):
    page = show(page_of(race(), stopping="race"))
    assert page.locator(".decision:visible .chip").all_inner_texts() == ["switch", "dropped", "dropped"]
    assert page.locator(".decision").count() == 13
    assert page.locator(".forest .name").all_inner_texts() == ["winner"]
    assert "Not drawn: 12 arms that left the race" in page.inner_text("figure:has(.forest)")


def test_a_ladders_mark_gives_its_figures_to_the_keyboard(show):
    success = {"cheap": [at % 2 for at in range(24)]}
    page = show(page_of(table(trial_rows(repeats=1, success=success, plain=[1.0] * 24, cheap=[0.1] * 24))))
    mark = page.locator(".point:has-text('the ladder')")
    assert not mark.locator("text").is_visible()
    mark.focus()
    assert mark.locator("text").is_visible() and mark.locator("tspan").text_content() == "100.0% at $0.600"
