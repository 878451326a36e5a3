"""The pages of a ladder and of a grind, for a reader who has not seen the manual."""

from dataclasses import replace
from types import SimpleNamespace

from grind.helpers import AGENT, GATE, number_tasks
from ladder.made_pools import frame_of, results

from paircost.analysis.ladder.result import fit
from paircost.report.documents.ladder import refit_blocks
from paircost.report.render.html import ladder_to_html
from paircost.report.render.html.routing import frontier_plot

WIDEST_OVERFLOW = """Math.max(...[document.documentElement,
    ...document.querySelectorAll(':is(header, section) > .table')].map(
    each => each.scrollWidth - each.clientWidth))"""
POOL = frame_of(results(dear=(2, "y y y y n " * 8), cheap=(0.1, "y y y n n " * 8)))


def test_a_ladders_page_says_what_it_is_and_what_it_saves(show):
    page = show(ladder_to_html(POOL, fit(POOL)))
    assert page.locator(".answer strong").inner_text() == "A success costs 55% less with the ladder than with dear."
    assert "to the next rung only if that fails" in page.locator("header").inner_text()
    assert "--" not in page.locator("body").inner_text()
    assert "indsight" not in " ".join(page.locator("table").all_inner_texts())
    across, up = (
        line.evaluate("it => it.getBBox().width * it.getBBox().height") for line in page.locator(".trend").all()
    )
    assert across == up == 0  # steps, since a slope would suggest ladders in between
    assert page.evaluate(WIDEST_OVERFLOW) == 0


def test_a_saving_is_not_claimed_without_the_success_that_it_costs():
    assert "93% less with the ladder than with dear, but the success rate is 20.0 points lower" in ladder_to_html(
        POOL, fit(POOL, target=0.5)
    )


def test_a_refit_that_pays_is_told_apart_from_the_ladder_that_ran():
    rows = results(cheap=(0.1, "y y y n n " * 8), dud=(0.5, "- - - n n " * 8), dear=(2, "- - - y n " * 8))
    start = SimpleNamespace(ladder={"rungs": [{"arm": arm} for arm in ("cheap", "dud", "dear")]})
    result = fit(replace(frame_of(rows), recording=SimpleNamespace(starts=[start])))
    _, words, rungs = refit_blocks(result)
    assert "that ran solves 80.0% for $1.38 a success. Refitted to this record as below, it solves 80.0%" in words.text
    assert [row[0] for row in rungs.rows] == ["cheap", "dear"]
    tips = [mark.tip for mark in frontier_plot(result, of_grind=True).plots[0].marks if "80.0%" in mark.tip]
    assert tips == ["the refit: 80.0% at $1.12", "the ladder that ran: 80.0% at $1.38"]


def test_a_grinds_page_has_the_cap_the_ladder_that_ran_and_links_to_the_backlogs_trials(project, show):
    def grind(status):
        project.cli("grind", "plan.toml", status=status)
        project.cli("report", "results/test-grind", "--html", "grind.html")
        return show((project.path / "grind.html").read_text(encoding="utf-8"))

    number_tasks(project, 4)
    project.agent(AGENT.format(skill={"plain": {"t0": 5, "t1": 5}, "new": {"t0": 3}}))
    workloads = {"fix": {"tasks": "pool.csv", "gates": [{"name": "near", "run": GATE}]}}
    project.plan(workloads=workloads, limits={"cap_usd": 0.016})
    assert "The cap stopped it, with 2 tasks waiting" in grind(3).locator("header").inner_text()

    project.plan(limits={"cap_usd": 1})
    page = grind(0)
    text = page.locator("body").inner_text()
    assert "the ladder that ran solves 75.0%" in text and "not run" not in text and "cap stopped" not in text
    assert page.locator(".area title", has_text="75.0%").count() == 1
    assert page.locator("td a").all_inner_texts() == ["plain", "new"]
    assert page.evaluate(WIDEST_OVERFLOW) == 0
    page.click("td a:text('new')")
    assert page.locator("[open] > summary.line span").all_inner_texts()[:3] == ["t0", "new", "failed"]
