import numpy as np
import pytest
from analysis.made_frames import CHEAP, PLAIN, plan_of, run, table, trial_rows
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import ndtr
from scipy.stats import multinomial

from paircost.analysis.analyse import Choices, analyse
from paircost.analysis.looks import common_looks
from paircost.analysis.margin import Differences, fewest_units, look_levels, rules_out_loss
from paircost.errors import BadInputError
from paircost.report.build import build_report
from paircost.runner.scheduling.outcomes import PairOutcome, replay_pairs
from paircost.sources.export import write_csv
from paircost.sources.load import load_sources

pytestmark = pytest.mark.filterwarnings("error")


def rows(pairs, ratio=0.7, lost=0, gained=0, workload="w"):
    plain = np.resize(PLAIN, pairs)
    success = {"cheap": [0] * lost + [1] * (pairs - lost), "plain": [1] * (pairs - gained) + [0] * gained}
    return trial_rows(workload, success=success, plain=plain, cheap=np.resize(CHEAP, pairs) / 0.7 * ratio)


def report(*parts, **choices):
    return build_report(table(*parts), Choices("plain", **choices))


@pytest.mark.parametrize(
    ("parts", "decision", "reason", "recommended", "strict_fails"),
    [
        ([rows(29)], "switch", "a loss of 10 points of success is ruled out", "cheap", False),
        ([rows(28)], "undecided", "is not ruled out", None, False),
        ([rows(15, workload="a"), rows(15, workload="b")], "switch", "ruled out", "cheap", False),
        ([rows(200, lost=22, gained=20)], "switch", "ruled out", "cheap", False),
        ([rows(12, lost=1)], "undecided", "costs less, but", None, False),
        ([rows(40, lost=10)], "keep", "succeeds less often (cheap 30/40, plain 40/40)", "plain", True),
        ([rows(300, workload="a"), rows(12, lost=8, workload="b")], "keep", "less often on b", "plain", True),
        ([rows(8, ratio=1.4)], "keep", "costs more", "plain", False),
        ([rows(40, lost=40, gained=40)], "undecided", "never succeeded", None, False),
        ([rows(2)], "undecided", "an interval needs 3", None, False),
    ],
)
def test_the_decision(parts, decision, reason, recommended, strict_fails):
    built = report(*parts)
    (found,) = built.as_json()["decisions"]
    assert (found["decision"], built.recommended, bool(built.against_treatment)) == (
        decision,
        recommended,
        strict_fails,
    )
    assert reason in found["reason"]
    assert (found["more_pairs"] is None) == (found["more_usd"] is None) == (decision != "undecided")
    opening = {"switch": "Switch to cheap.", "keep": "Keep plain.", "undecided": "Not yet known."}[decision]
    assert built.summary[0].text.startswith(opening)


def test_an_arm_that_breaks_its_gate_does_not_pass_for_as_good():
    unscored = [row | {"success": None} if row["arm"] == "cheap" and row["pair"] > 40 else row for row in rows(60)]
    assert report(unscored).decisions[0]["decision"] == "undecided"


def test_the_studies_rule_holds_any_lower_count_against_an_arm():
    assert report(rows(200, lost=1), success_rule="any-lower").recommended == "plain"
    assert report(rows(8), success_rule="any-lower").recommended == "cheap"
    with pytest.raises(BadInputError, match="a race needs"):
        report(rows(8), success_rule="any-lower", stopping="race")


def test_a_workload_that_has_not_run_leaves_the_question_open(tmp_path):
    frame = run(plan_of({"a": {}, "b": {}}, pairs=40), rows(40, workload="a"))
    with (tmp_path / "trials.csv").open("w", newline="") as out:
        write_csv(frame, out)
    for each in (frame, load_sources([tmp_path / "trials.csv"])):
        assert "has not run on b" in build_report(each).decisions[0]["reason"]


def test_the_pairs_that_would_settle_it_usually_do():
    (found,) = report(rows(30, lost=3, gained=3)).decisions
    pairs, random = found["more_pairs"], np.random.default_rng(0)
    gained, lost, _ = random.multinomial(pairs, [0.1, 0.1, 0.8], 4_000).T
    assert 0.75 < rules_out_loss(Differences(np.array(pairs), gained, lost), 10, 0.05).mean() < 0.85
    assert found["more_usd"] == pytest.approx(1.7 * pairs, rel=0.02)


@pytest.mark.parametrize(("pairs", "arms"), [(29, 1), (46, 1), (61, 1), (120, 1), (200, 11)])
@pytest.mark.parametrize("gained", [1e-9, 0.01, 0.1, 0.2])
def test_at_the_margins_edge_the_test_errs_at_most_five_percent_of_the_time(pairs, arms, gained):
    cases = np.array([(up, down, pairs - up - down) for up in range(pairs + 1) for down in range(pairs + 1 - up)])
    passed = rules_out_loss(Differences(np.array(pairs), cases[:, 0], cases[:, 1]), 10, 0.05 / arms)
    assert arms * multinomial.pmf(cases[passed], pairs, [gained, gained + 0.1, 0.9 - 2 * gained]).sum() <= 0.05


def test_the_looks_together_spend_five_percent_and_none_too_early():
    sizes = np.array([10, 20, 40, 50, 80, 130, 200])
    levels = np.array(look_levels(tuple(sizes), 0.05, 10))
    walks = (np.random.default_rng(0).standard_normal((200_000, 7)) * np.diff(sizes, prepend=0) ** 0.5).cumsum(axis=1)
    assert (ndtr(-walks / sizes**0.5) < levels).any(axis=1).mean() == pytest.approx(0.05, abs=0.002)
    assert list(levels[:2]) == [0, 0] and fewest_units(10, 0.05) == 29


@given(st.lists(st.integers(1, 300), min_size=1, max_size=12))
def test_common_looks_only_grow_and_end_with_the_plan(planned):
    looks = np.array(common_looks(planned))
    assert list(looks[-1]) == planned
    assert (np.diff(looks, axis=0) >= 0).all() and (np.diff(looks.sum(axis=1)) > 0).all()


def test_sequential_stopping_waits_for_both_halves():
    def used(*parts):
        built = report(*parts, stopping="sequential")
        return sum(row["used_pairs"] for row in built.analysis.workloads), built.decisions[0]["decision"]

    assert used(rows(80)) == (36, "switch")
    assert used(rows(40, workload="a"), rows(40, workload="b")) == (36, "switch")
    assert used(rows(80, ratio=1.5)) == (4, "keep")
    assert used(rows(80, lost=80)) == (8, "keep")
    assert used([row | {"success": None} for row in rows(80)]) == (4, "undecided")


def race(pairs, ratios, failing=(), seed=0):
    random = np.random.default_rng(seed)
    costs = {arm: ratio * random.lognormal(0, 0.1, pairs) for arm, ratio in {"plain": 1, **ratios}.items()}
    return trial_rows(success={arm: np.arange(pairs) % 2 for arm in failing}, **costs)


def test_a_race_tries_the_cheapest_first_and_drops_those_dearer_than_a_winner():
    every = race(200, {"dear": 2, "tiny": 0.1, "small": 0.2, "medium": 0.6, "large": 0.8}, failing=["tiny"])
    built = report(every, stopping="race")
    found = {each["arm"]: (each["decision"], each["pairs"]) for each in built.decisions}
    assert built.recommended == "small" and found["tiny"][1] < found["small"][1] < 80
    assert [found[arm] for arm in ("dear", "medium", "large")] == [("keep", 6), ("undecided", 6), ("undecided", 6)]
    assert built.analysis.dropped["medium"].dearer_than == "small"
    used = sum(row["cost_usd"] for row in every if row["pair"] <= found.get(row["arm"], found["small"])[1])
    assert built.as_json()["used_spend_usd"] == pytest.approx(used)


def test_an_arm_that_waited_is_compared_only_where_it_ran():
    built = report(race(300, {"tiny": 0.3, "next": 0.5}, failing=["tiny"]), stopping="race")
    tiny, following = (each["pairs"] for each in built.decisions)
    assert built.recommended == "next" and built.analysis.workloads[0]["used_pairs"] == tiny + following - 6


@settings(max_examples=8)
@given(st.integers(0, 10_000), st.sampled_from(["sequential", "race"]), st.integers(1, 2))
def test_a_run_makes_exactly_the_trials_that_its_report_uses(seed, stopping, repeats):
    random, arms = np.random.default_rng(seed), ["plain", "a", "b", "c"]
    workloads = {"pool": {"tasks": "x", "repeats": repeats}, "one": {"pairs": 20}}
    plan, ratios, every = (
        plan_of(workloads, arms, stopping=stopping, success_margin_pct=30),
        [1, *random.uniform(0.1, 1.3, 3)],
        [],
    )
    for name, pairs, in_a_row in (("pool", 30 * repeats, repeats), ("one", 20, None)):
        costs = {arm: ratio * random.lognormal(0, 0.2, pairs) for arm, ratio in zip(arms, ratios, strict=True)}
        every += trial_rows(
            name, in_a_row, {arm: random.random(pairs) < random.choice([1, 0.9, 0.3]) for arm in arms}, **costs
        )
    frame, done, ran = run(plan, every, {"pool": 30}), {}, []
    while True:
        last_pairs, racing = replay_pairs(frame.registration, done).rounds[-1]
        due = [
            row
            for row in every
            if row["pair"] <= last_pairs[row["workload"]] and (row["workload"], row["pair"]) not in done
        ]
        if not (due := [row for row in due if row["arm"] in {"plain", *(racing or arms)}]):
            break
        for row in due:
            pair = done.setdefault((row["workload"], row["pair"]), PairOutcome(row["task"], {}))
            pair.arms[row["arm"]] = row["cost_usd"], row["success"]
        ran += due
    replayed, recorded = analyse(frame, Choices()), build_report(run(plan, sorted(ran, key=every.index), {"pool": 30}))
    assert len(replayed.used.rows) == len(recorded.analysis.used.rows) == len(ran)
    assert replayed.pooled == recorded.analysis.pooled
    assert "incomplete" not in [finding.kind for finding in recorded.findings]


@pytest.mark.parametrize("stopping", ["fixed", "race"])
def test_an_arm_cannot_win_by_leaving_a_workload_out(stopping):
    easy = race(80, {"partial": 0.1, "whole": 0.3})
    hard = [row | {"workload": "hard"} for row in easy if row["arm"] != "partial"]
    built = report(easy, hard, stopping=stopping)
    assert built.recommended == "whole" and "has not run on hard" in built.decisions[0]["reason"]


def test_a_rise_inside_the_equivalence_margin_has_time_to_show_it():
    def found(ratio):
        return report(race(120, {"new": ratio}, seed=2), stopping="sequential", equivalence_margin_pct=15).decisions[0]

    assert found(1.08)["equivalent"] and found(1.08)["non_inferior"] and "equivalent" in found(1.08)["reason"]
    assert found(1.6)["pairs"] <= 10 and not found(1.6)["equivalent"]


def test_a_new_score_does_not_discard_the_pairs_that_a_race_paid_for():
    plan = plan_of({"w": {}}, ["plain", "tiny", "next"], stopping="race", pairs=200)
    every = race(200, {"tiny": 0.3, "next": 0.5}, failing=["tiny"])
    ran = [every[at] for at in analyse(run(plan, every), Choices()).used.rows]
    before, after = (build_report(run(plan, each)) for each in (ran, [row | {"success": 1} for row in ran]))
    assert before.recommended == "next" and after.decisions[1] == before.decisions[1]
    assert "incomplete" in [finding.kind for finding in after.findings]  # `tiny` has its turn again


@pytest.mark.parametrize(
    ("part", "ending"),
    [
        (rows(12, lost=2), "would probably rule it out."),
        (rows(12, ratio=1), "which takes an equivalence margin to show."),
        ([row | {"success": None} for row in rows(12)], "29 scored pairs, for about $50.05, would probably settle it."),
        (rows(40, lost=40, gained=40), "it never succeeded."),
        (trial_rows(plain=[1.0] * 40, cheap=[1.0] * 40), "no clear difference in cost."),
        (trial_rows(plain=[0.0] * 40, cheap=[1.0] * 40), "mean cost is zero."),
    ],
)
def test_a_new_study_is_promised_only_what_it_can_do(part, ending):
    assert report(part).summary[0].text.endswith(ending)
