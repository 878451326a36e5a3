import io
import json
from dataclasses import replace
from decimal import Decimal
from types import SimpleNamespace

import pytest
from analysis.made_frames import CHEAP, PLAIN, plan_of, run, table, trial_rows
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.cells import cell_len
from rich.console import Console

from paircost.analysis.analyse import Choices
from paircost.finding import Finding
from paircost.record.recording import Spend
from paircost.report.blocks import Heading, Paragraph, Table
from paircost.report.build import build_report
from paircost.report.render.markdown import blocks_to_markdown, to_markdown
from paircost.report.render.terminal import print_report
from paircost.report.sections.money import add_spend

pytestmark = pytest.mark.filterwarnings("error")

SAVING = trial_rows(plain=PLAIN, cheap=CHEAP)


def on_terminal(report):
    screen = io.StringIO()
    print_report(report, Console(file=screen, width=200))
    return screen.getvalue()


def words(report):
    return " ".join(on_terminal(report).split())


def kinds(report):
    return [(finding.kind, finding.against_treatment) for finding in report.findings]


def test_a_saving_is_headlined_with_its_success():
    text = words(build_report(table(SAVING)))
    assert "cheap costs 29.4% less than plain" in text
    assert "Successes: cheap 8/8, plain 8/8" in text


def test_a_cheaper_arm_that_fails_more_on_any_workload_is_not_a_win():
    failing = trial_rows("b", plain=PLAIN, cheap=CHEAP, success={"cheap": [0] + [1] * 7})
    better = trial_rows("c", plain=PLAIN, cheap=CHEAP, success={"plain": [0] * 8})
    report = build_report(table(failing, better), Choices(success_rule="any-lower"))
    assert report.summary[0].text.endswith("it succeeds less often on b (cheap 7/8, plain 8/8).")
    assert kinds(report) == [("lower_success", True)]


def test_a_success_margin_decides_what_counts_against_the_treatment():
    frame = table(trial_rows(plain=PLAIN * 5, cheap=CHEAP * 5, success={"cheap": [0] + [1] * 39}))
    assert kinds(build_report(frame, Choices(success_rule="any-lower", success_margin_pct=20))) == [
        ("lower_success", False)
    ]
    unproven = build_report(table(SAVING), Choices(success_rule="any-lower", success_margin_pct=5))
    assert kinds(unproven) == [("success_margin_not_met", True)]
    assert unproven.summary[0].text.startswith("Not yet known")


def test_same_is_no_proof_of_equality():
    same = trial_rows("b", plain=PLAIN, cheap=PLAIN[::-1])
    assert "no proof of equality: the data rule out only a saving of more than" in words(build_report(table(same)))
    assert "no proof of equality. The data rule out only: - b: cheap, a saving" in words(
        build_report(table(SAVING, same))
    )


def test_the_headline_counts_pairs_of_unknown_cost():
    report = build_report(table(trial_rows(plain=[*PLAIN, 1, 1], cheap=[*CHEAP, None, None])))
    assert "Left out for an unknown figure: 2 pairs." in report.summary[1].text


def test_an_interval_of_no_width_is_a_finding():
    assert kinds(build_report(table(trial_rows(plain=[3] * 4, cheap=[2] * 4)))) == [("no_variation", False)]


def test_of_many_arms_the_headline_names_the_most_promising():
    arms = {f"arm{at}": CHEAP for at in range(7)}
    frame = table(trial_rows(plain=PLAIN, success={arm: [0] * 8 for arm in arms if arm != "arm3"}, **arms))
    text = build_report(frame).summary[0].text
    assert text.startswith("Not yet known. On arm3") and text.endswith("not yet known (1), keep baseline (6).")


def test_a_rehearsal_is_marked_in_every_output():
    report = build_report(run(plan_of({"w": {"pairs": 8}}), SAVING, rehearsal=True))
    assert "REHEARSAL" in on_terminal(report) and "REHEARSAL" in to_markdown(report)
    assert report.as_json()["rehearsal"] is report.as_json()["comparisons"][0]["rehearsal"] is True


def test_an_analysis_other_than_the_registered_one_is_exploratory():
    frame = run(plan_of({"w": {"pairs": 8}}, interval="paired-t"), SAVING)
    registered = build_report(frame, Choices(baseline="plain", interval="paired-t"))
    assert (registered.as_json()["exploratory"], registered.findings) == (False, [])
    for choices in (Choices(interval="ratio"), Choices(baseline="cheap"), Choices(stopping="sequential")):
        report = build_report(frame, choices)
        assert report.as_json()["exploratory"] and "EXPLORATORY" in on_terminal(report)
    assert build_report(replace(frame, findings=[Finding("repriced", "At other prices.")])).as_json()["exploratory"]


@pytest.mark.parametrize(("rows", "pairs"), [(SAVING, 8), ([], 0)])
def test_a_run_with_fewer_pairs_than_planned_says_so(rows, pairs):
    text = words(build_report(run(plan_of({"w": {}, "later": {"pairs": 3}}, stopping="fixed"), rows)))
    assert "INCOMPLETE" in text
    assert f"w has {pairs} of 12, later has 0 of 3" in text


def test_spend_of_unknown_cost_is_shown_three_ways():
    report, recording = (
        build_report(table(SAVING)),
        SimpleNamespace(tally=SimpleNamespace(spend=Spend(*map(Decimal, (1, 3, 7))))),
    )
    add_spend(report, replace(table(SAVING), recording=recording))
    assert [report.as_json()[f"spend{kind}_usd"] for kind in ("", "_certain", "_held")] == [3, 1, 7]
    assert "$1.00 is certain, and $7.00" in words(report)


def test_what_is_appended_reaches_every_view():
    report = build_report(table(SAVING))
    report.findings.append(Finding("upstream_400", "A request was rejected.", against_treatment=True))
    report.sections += [Heading("Amendments"), Paragraph("None so far.")]
    report.data["amendments"] = []
    for view in (on_terminal(report), to_markdown(report)):
        assert "Against the treatment: A request was rejected." in view and "None so far." in view
    assert (report.as_json()["amendments"], report.as_json()["findings"][0]["kind"]) == ([], "upstream_400")


odd_trial = st.fixed_dictionaries(
    {
        "workload": st.sampled_from(["a", "a-very-long-name-for-a-workload" * 2]),
        "pair": st.integers(1, 6),
        "arm": st.sampled_from(["plain", "cheap", "長い名前のモデル" * 3]),
        "cost_usd": st.sampled_from([None, 0, 1e-9, 0.1, 3, 1e6]),
        "success": st.sampled_from([None, 0, 1]),
    }
)


@given(
    st.lists(odd_trial, max_size=36, unique_by=lambda row: (row["workload"], row["pair"], row["arm"])),
    st.booleans(),
    st.builds(
        Choices,
        interval=st.sampled_from(["ratio", "paired-t"]),
        stopping=st.sampled_from(["fixed", "sequential", "race"]),
        success_margin_pct=st.sampled_from([None, 30.0]),
        equivalence_margin_pct=st.sampled_from([None, 30.0]),
    ),
)
def test_any_trials_give_strict_json_and_fit_80_columns(rows, pooled, choices):
    rows = [row | {"task": str(pooled * row["pair"] // 2), "role": "measured", "valid": True} for row in rows]
    report = build_report(run(plan_of({"a": {}}), rows), choices)
    assert json.loads(json.dumps(report.as_json(), allow_nan=False))["baseline"] == "plain"
    assert max(map(cell_len, on_terminal(report).splitlines())) <= 80


def test_names_stay_text_on_a_terminal():
    text = on_terminal(build_report(table(trial_rows("\x1b[2J[bold]x", plain=PLAIN, cheap=CHEAP))))
    assert "\x1b" not in text and "\\x1b[2J[bold]x" in text


@given(
    st.lists(st.sampled_from([*"*_`[]()<>|\\#-+.!&:~$=1a", "&lt;", "<b>", "http://a.b", " a "]), min_size=1).map(
        "".join
    )
)
def test_names_stay_text_in_markdown(name):
    blocks = [
        Heading(name),
        Paragraph(name),
        Paragraph(name, "strong"),
        Paragraph(name, "item"),
        Table([name], [[name]]),
    ]
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(blocks_to_markdown(blocks))
    inlines = [token.children for token in tokens if token.type == "inline"]
    assert ["".join(child.content for child in children) for children in inlines] == [name.strip()] * 6
    assert {child.type for children in inlines for child in children} == {"text", "strong_open", "strong_close"}


def test_a_change_that_never_varies_rules_nothing_out():
    text = words(build_report(table(trial_rows(plain=[3] * 4, cheap=[3] * 4))))
    assert "+0.0% (no variation). That is no proof of equality" in text and "rule out" not in text


def test_two_pairs_are_told_how_many_an_interval_needs():
    report = build_report(table(trial_rows(plain=PLAIN[:2], cheap=CHEAP[:2])))
    assert "2 pairs to compare, and an interval needs 3" in report.summary[0].text


def test_the_headline_counts_an_arms_unscored_trials():
    report = build_report(table(trial_rows(plain=PLAIN, cheap=CHEAP, success={"cheap": [None] * 3 + [1] * 5})))
    assert report.summary[1].text.endswith("Successes: cheap 5/5, plain 8/8. cheap also has 3 unscored trials.")


@pytest.mark.parametrize(("workloads", "first_look"), [(8, False), (9, True)])
def test_a_pooled_row_of_first_looks_says_so(workloads, first_look):
    frame = table(*(trial_rows(str(at), plain=PLAIN, cheap=PLAIN[::-1]) for at in range(workloads)))
    report = build_report(frame, Choices(stopping="sequential", success_rule="any-lower"))
    assert ("over the first 4 pairs or tasks of 9 workloads" in report.summary[1].text) is first_look
    assert (("pooled_first_look", False) in kinds(report)) is first_look
    (pooled,) = report.analysis.pooled
    assert (pooled["n"], pooled["interval_level_pct"] == 95) == ((36, True) if first_look else (64, False))


def test_a_pool_that_stops_early_says_that_its_order_matters():
    frame = table(trial_rows(repeats=1, plain=PLAIN * 9, cheap=CHEAP * 9))
    assert "only if its order has nothing to do" in words(build_report(frame, Choices(stopping="sequential")))


def test_dollars_per_success_is_the_bill_over_the_successes_when_repeats_are_uneven():
    rows = trial_rows(repeats=3, plain=[1, 1, 1, 9], cheap=[1] * 4, success={"plain": [1, 1, 0, 1]})
    plain = build_report(table(rows)).analysis.arms[0]
    assert (plain["usd_per_success"], plain["successes_per_usd"]) == pytest.approx((12 / 3, 3 / 12))


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_the_terminal_gets_utf_8_whatever_the_locale(encoding):
    screen = io.TextIOWrapper(io.BytesIO(), encoding)
    print_report(build_report(table(trial_rows("長い", plain=PLAIN, cheap=CHEAP))), Console(file=screen))
    screen.flush()
    assert "長い" in screen.buffer.getvalue().decode()


@pytest.mark.parametrize(("arms", "workloads"), [(1, 1), (1, 6), (6, 1), (40, 30)])
def test_the_default_view_fits_a_screen_and_cuts_no_name_in_two(arms, workloads):
    names = [f"provider-and-a-long-model-name-{at}" if arms == 6 else f"arm{at}" for at in range(arms)]
    costs = {name: [*CHEAP[:7], None] for name in names}
    report = build_report(table(*(trial_rows(f"w{at}", plain=PLAIN, **costs) for at in range(workloads))))
    screen = io.StringIO()
    print_report(report, Console(file=screen, width=80), full=False)
    lines = screen.getvalue().splitlines()
    assert len(lines) <= 34 and max(map(len, lines)) <= 80
    assert set(names[:6]) <= set(screen.getvalue().split())
    assert not {"same", "jackknife", "paired-t"} & set(screen.getvalue().lower().split())
