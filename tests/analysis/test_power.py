import numpy as np
import pytest
from analysis.made_frames import CHEAP, PLAIN, table, trial_rows

from paircost.analysis.noise import Prior, assumed_noise
from paircost.analysis.power import SimulatedDesign
from paircost.plan.design import Design

pytestmark = pytest.mark.filterwarnings("error")

PAIRED_T = Design(interval="paired-t", assume_run_spread_pct=10)


def test_power_agrees_with_the_noncentral_t():
    # The difference has a standard deviation of 0.1 × √(1 + 0.9²), so 16 pairs find a saving of 10% 79% of the time.
    assert SimulatedDesign(PAIRED_T, assumed_noise(PAIRED_T, None), 16).forecast(10).power == pytest.approx(
        0.79, abs=0.03
    )


def test_pairs_needed_agree_with_the_normal_formula_beyond_what_is_simulated():
    sized = SimulatedDesign(PAIRED_T, assumed_noise(PAIRED_T, None), 16).sized_for(1)
    assert sized.units == pytest.approx(2.8016**2 * (1 + 0.99**2) * 100, rel=0.1)


def test_a_saving_too_small_for_any_plan():
    assert SimulatedDesign(PAIRED_T, assumed_noise(PAIRED_T, None), 16).sized_for(0.01) is None


def test_sequential_stopping_uses_few_pairs_on_a_large_saving_unless_a_margin_holds_it():
    free, held = (
        Design(stopping="sequential", success_rule="any-lower", success_margin_pct=margin) for margin in (None, 10)
    )
    assert SimulatedDesign(free, assumed_noise(free, None), 40).forecast(60).expected_units < 10
    assert SimulatedDesign(held, assumed_noise(held, None), 40).forecast(60).expected_units == 40


@pytest.mark.parametrize(("task_spread", "share"), [(0, 1), (0.1, 0.5), (0.3, 0.1)])
def test_a_prior_with_repeats_tells_run_noise_from_task_noise(task_spread, share):
    random = np.random.default_rng(0)
    costs = random.lognormal(0, task_spread, (2, 1000, 1)) * random.lognormal(0, 0.2, (2, 1000, 4))
    frame = table(trial_rows(repeats=4, plain=costs[0].ravel(), cheap=costs[1].ravel()))
    noise = Prior(frame, ["plain", "cheap"], Design()).noise("w", is_pool=True)
    assert (noise.repeats, noise.run_share) == pytest.approx((4, share), abs=0.07)


def test_a_prior_is_used_only_where_it_fits():
    frame = table(trial_rows("a", plain=PLAIN, cheap=CHEAP), trial_rows("few", plain=PLAIN[:3], cheap=CHEAP[:3]))
    prior = Prior(frame, ["plain", "cheap"], Design())
    assert len(prior.noise("a", is_pool=False).arm) == 8
    assert [prior.noise("a", True), prior.noise("few", False), prior.noise("other", False)] == [None] * 3


def test_a_priors_baseline_is_the_plans_whichever_comes_first():
    noise = Prior(table(trial_rows(cheap=CHEAP, plain=PLAIN)), ["plain", "cheap"], Design()).noise("w", is_pool=False)
    assert noise.baseline == pytest.approx(np.divide(PLAIN, np.mean(PLAIN)))
