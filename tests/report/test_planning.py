from pathlib import Path

import numpy as np
import pytest
from analysis.made_frames import CHEAP, PLAIN, plan_of, table, trial_rows

from paircost.analysis.analyse import Choices, analyse
from paircost.analysis.decision_power import SimulatedStudy
from paircost.analysis.noise import assumed_noise
from paircost.analysis.power import SimulatedDesign
from paircost.plan.design import Design
from paircost.plan.loading import LoadedPlan
from paircost.report.blocks import Paragraph, Table
from paircost.report.documents.planning import power_blocks
from paircost.report.sections.decisions import decisions_of
from paircost.report.sections.method import describe_analysis, what_counts_against


def forecast(plan, tasks, usd_per_pair, prior=None):
    blocks = power_blocks(LoadedPlan(Path("plan.toml"), plan, {"w": [None] * tasks}), usd_per_pair, prior)
    rows = [block.rows[0] for block in blocks if isinstance(block, Table)]
    return rows, " ".join(block.text for block in blocks if isinstance(block, Paragraph))


def test_a_prior_sets_the_pairs_and_dollars_needed():
    prior = table(trial_rows(plain=PLAIN, cheap=CHEAP))
    (detects, needs), text = forecast(plan_of({"w": {}}, success_rule="any-lower"), 1, {"w": 2}, prior)
    assert detects[3] == "over 99%"
    assert int(needs[1]) <= 4 and needs[2] == f"${2 * int(needs[1])}.00"
    assert "The noise is that of made-up, for w (8 pairs)" in text


def test_a_plan_is_sized_for_both_halves_of_a_decision():
    prior = table(trial_rows(plain=PLAIN, cheap=CHEAP))
    (_detects, needs), text = forecast(plan_of({"w": {}}), 1, {"w": 2}, prior)
    assert list(needs) == ["0%, as in the prior", "0%", "29", "29", "$58.00"]
    assert "can never decide to switch" in text and "at least 29 pairs" in text


@pytest.mark.parametrize("stopping", ["fixed", "sequential"])
def test_the_chance_to_switch_is_that_of_real_analyses(stopping):
    design, random, switches = Design(stopping=stopping), np.random.default_rng(0), 0
    study = SimulatedStudy(design, [SimulatedDesign(design, assumed_noise(design, None), 48)])
    for _ in range(100):
        plain, cheap = random.lognormal(0, 0.246, (2, 48))
        differs = random.choice(3, 48, p=[0.025, 0.025, 0.95])
        rows = trial_rows(plain=plain, cheap=0.8 * cheap, success={"plain": differs != 0, "cheap": differs != 1})
        switches += decisions_of(analyse(table(rows), Choices(stopping=stopping)))[0]["decision"] == "switch"
    assert switches / 100 == pytest.approx(study.forecast(0.05, [48]).power, abs=0.12)


def test_a_pool_with_no_prior_states_its_assumptions_and_what_to_buy():
    plan = plan_of(
        {"w": {"tasks": "x", "repeats": 3}}, target_saving_pct=50, success_rule="any-lower", success_margin_pct=10
    )
    (detects, needs), text = forecast(plan, 10, {})
    assert (detects[1], needs[2]) == ("30", "–")
    assert "more tasks buy more than more repeats" in text
    assert "needs at least 35 tasks. The plan has 10" in text
    assert "varies by 25% from run to run" in text


def test_the_registered_analysis_in_words():
    plain = " ".join(describe_analysis(Design(interval="paired-t")))
    assert "95% t interval" in plain and "none is added" in plain
    full = " ".join(describe_analysis(Design(stopping="sequential", success_margin_pct=5, equivalence_margin_pct=3), 4))
    assert all(part in full for part in ("all 3 comparisons", "first look", "±3%"))
    assert what_counts_against(Design(success_rule="any-lower")).startswith("A lower success rate")
    assert "within 5 points" in what_counts_against(Design(success_rule="any-lower", success_margin_pct=5))
    assert what_counts_against(Design()).startswith("A success rate shown to be lower")


def test_a_prior_may_name_an_arm_after_its_model():
    prior = table(trial_rows(m=PLAIN, cheap=CHEAP, other=CHEAP))
    assert "The noise is that of made-up" in forecast(plan_of({"w": {}}), 1, {}, prior)[1]


def test_a_race_is_not_called_hopeless_while_its_cheapest_arm_can_win():
    def is_called_hopeless(pairs):
        plan = plan_of({"w": {}}, ["plain", *"abcde"], stopping="race", pairs=pairs)
        return "can never decide" in forecast(plan, 1, {"w": 2}, None)[1]

    assert is_called_hopeless(30) and not is_called_hopeless(40)
