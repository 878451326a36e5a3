import random
from dataclasses import replace
from types import SimpleNamespace

import pytest
from ladder.made_pools import frame_of, results, sized

from paircost.analysis.ladder.result import fit
from paircost.errors import BadInputError, CheckFailedError

PLAIN = results(dear=(2, "y y y y n " * 8), cheap=(0.1, "y y y n n " * 8), useless=(1, "y n n n n " * 8))


def rungs(ladder):
    return [(rung["arm"], rung["tries"]) for rung in ladder["rungs"]]


def kinds(result):
    return {finding["kind"] for finding in result["findings"]}


def test_the_cheap_arm_goes_first_and_failures_are_charged(command):
    result = command("ladder", PLAIN)
    assert rungs(result["ladder"]) == [("cheap", 1), ("dear", 1)]
    assert result["held_out"]["usd_per_success"] == pytest.approx((5 * 0.1 + 2 * 2) / 4)
    best = result["best_single"]
    assert (best["arm"], best["usd_per_success"], best["success_rate"], result["target_met"]) == (
        "dear",
        2.5,
        0.8,
        True,
    )
    assert result["hindsight"]["usd_per_success"] == pytest.approx((3 * 0.1 + 2) / 4)
    assert [point["success_rate"] for point in result["frontier"]] == [0.6, 0.8]


def test_a_dear_gate_or_a_lower_target_changes_the_ladder(command):
    assert rungs(command("ladder", PLAIN, "--gate-cost", 10)["ladder"]) == [("dear", 1)]
    for target in ("0.5", "50", "50%"):
        assert rungs(command("ladder", PLAIN, "--target", target)["ladder"]) == [("cheap", 1)]


def test_a_target_out_of_reach_fails_and_saves_nothing(command, tmp_path):
    with pytest.raises(CheckFailedError, match="No ladder reaches"):
        command("ladder", PLAIN, "--target", "90%", "--save", tmp_path / "ladder.toml")
    assert not (tmp_path / "ladder.toml").exists()


def test_retries_are_used_only_where_repeats_show_that_they_pay(command):
    lucky = results(cheap=(0.1, "ynn nyy yny nyn " * 8), dear=(2, "yyy " * 32))
    assert rungs(command("ladder", lucky)["ladder"]) == [("cheap", 3)]
    stuck = results(cheap=(0.1, "yyy nnn " * 16), dear=(2, "yyy " * 32))
    assert rungs(command("ladder", stuck)["ladder"]) == [("cheap", 1), ("dear", 1)]


@pytest.mark.parametrize(
    ("cliff", "feature"), [(lambda task: task["size"] <= 80, "size"), (lambda task: task["kind"] in "ab", "kind")]
)
def test_a_useful_feature_is_used_saved_and_replayed(command, tmp_path, cliff, feature):
    rows, saved = sized(0, cliff=cliff), tmp_path / "ladder.toml"
    result = command("ladder", rows, "--features", "Size, kind", "--save", saved)
    assert [each["feature"] for each in result["features"] if each["used"]] == [feature]
    assert result["held_out"]["usd_per_success"] < 0.9 * command("ladder", rows)["held_out"]["usd_per_success"]
    assert result["frontier"][-1]["ladder"]["start"][0]["feature"] == feature
    assert result["frontier"][-1]["usd_per_success"] == pytest.approx(result["held_out"]["usd_per_success"], rel=0.05)
    replayed = command("ladder", sized(1, cliff=cliff), "--replay", saved)
    assert (replayed["ladder"], replayed["folds"]) == (result["ladder"], 0)
    assert replayed["held_out"]["usd_per_success"] < 0.85 * replayed["best_single"]["usd_per_success"]


def test_a_cheap_arm_that_pays_only_on_a_few_small_tasks_is_found():
    frame = frame_of(sized(0, 300, lambda task: task["size"] <= 40))
    assert fit(frame).ladder.rungs[0].arm == "dear"
    ladder = fit(frame, ["size"]).ladder
    assert [ladder.rungs[ladder.first_rung({"size": size})].arm for size in ("10", "100")] == ["cheap", "dear"]


def test_noise_is_not_used():
    assert not any(fit(frame_of(sized(seed)), ["size", "kind"]).ladder.start for seed in range(8))


def test_held_out_figures_do_not_share_the_luck_of_the_fit():
    """Thirty equal arms: the best of them on these tasks is no better on others."""
    rates = []
    for seed in range(2):
        coin = random.Random(seed)
        rows = results(**{f"a{arm}": (1, " ".join(coin.choices("yn", k=40))) for arm in range(30)})
        study = fit(frame_of(rows), target=0)
        rates.append((study.held_out["success_rate"], study.singles[study.best_single]["success_rate"]))
    held_out, luckiest = (sum(column) / 2 for column in zip(*rates, strict=True))
    assert held_out < 0.6 < luckiest


def test_the_order_of_the_rows_changes_nothing(command):
    rows = sized(4, cliff=lambda task: task["size"] <= 80)
    first, second = (command("ladder", each, "--features", "size") for each in (rows, rows[::-1]))
    assert first["ladder"] == second["ladder"]
    assert first["held_out"]["usd_per_success"] == pytest.approx(second["held_out"]["usd_per_success"])


def test_blank_costs_are_not_free(command):
    rows = results(dear=(1, "y " * 40), shy=(3, "y " * 40), mute=(None, "y " * 40))
    for row in rows[45:80]:
        row["cost_usd"] = None
    result = command("ladder", rows)
    assert rungs(result["ladder"]) == [("dear", 1)]
    assert {"unknown_cost", "arms_left_out"} <= kinds(result)


def test_a_few_scattered_gaps_are_not_failures(command):
    result = command("ladder", results(dear=(2, "y y y y y y y y y - " * 4), cheap=(0.1, "y n y " * 13 + "n")))
    assert result["best_single"]["success_rate"] > 0.98
    assert result["best_single"]["success_rate_range"] == [0.9, 1]
    assert result["best_single"]["usd_per_task"] == pytest.approx(2)


CLIMBED = results(cheap=(0.1, "y y y n n " * 8), dud=(0.5, "- - - n n " * 8), dear=(2, "- - - y n " * 8))


def test_the_log_of_a_ladder_drops_a_rung_that_solves_nothing(command):
    result = command("ladder", CLIMBED)
    assert rungs(result["ladder"]) == [("cheap", 1), ("dear", 1)]
    assert (result["held_out"]["success_rate"], result["held_out"]["unknown_share"]) == (0.8, 0)
    dear = result["singles"][2]
    assert (dear["success_rate"], dear["usd_per_success"], dear["success_rate_range"]) == (None, None, [0.2, 0.8])
    assert "not_judged" in kinds(result)
    assert "dear 20.0% to 80.0%" in command("ladder", CLIMBED, text=True)


def test_a_refit_keeps_the_rules_of_a_grind_and_drops_only_what_did_not_pay():
    ran = {
        "rungs": [{"arm": "cheap", "tries": 2}, {"arm": "finisher"}, {"arm": "dear"}, {"arm": "unreached"}],
        "start": [{"feature": "size", "above": 3, "arm": "dear"}],
        "handover": [{"distance_at_most": 2, "arm": "finisher"}],
    }
    rows = results(cheap=(0.1, "y y nn nn - " * 8), finisher=(0.05, "- - y - - " * 8), dear=(2, "- - - y y " * 8))
    rows = [row | {"size": (size := int(row["task"][1:]) % 5), "distance": size} for row in rows]
    study = fit(replace(frame_of(rows), recording=SimpleNamespace(starts=[SimpleNamespace(ladder=ran)])))
    kept = {"rungs": [{"arm": "cheap"}, {"arm": "finisher"}, {"arm": "dear"}]}
    assert study.ladder.model_dump(exclude_defaults=True) == ran | kept
    assert (study.as_run["usd_per_task"], study.held_out["usd_per_task"]) == pytest.approx((4.65 / 5, 4.45 / 5))
    assert (study.held_out["success_rate"], study.held_out["unknown_share"]) == (1, 0)


def test_a_rung_whose_draft_the_next_one_finished_is_kept(command):
    def log(dud_distance):
        distances = {"cheap": 50, "dud": dud_distance, "dear": 9}
        return [
            row | {"distance": distances[row["arm"]], "handed_draft": int(row["arm"] != "cheap")} for row in CLIMBED
        ]

    assert [arm for arm, _ in rungs(command("ladder", log(20))["ladder"])] == ["cheap", "dud", "dear"]
    assert command("ladder", log(50))["ladder"]["rungs"][1:] == [{"arm": "dear", "tries": 1, "draft": True}]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (sized(0, 9), ["--features", "sise"], "Did you mean `size`"),
        (sized(0, 9), ["--features", "cost_usd"], "not a feature of a task"),
        ([row | {"note": row["arm"]} for row in PLAIN], ["--features", "note"], "differs between trials"),
        (PLAIN, ["--target", "high"], "success rate"),
        (PLAIN, ["--gate-cost", "nan"], "--gate-cost"),
        (PLAIN, ["--replay", "x.toml", "--features", "size"], "fits nothing"),
        ([row | {"success": ""} for row in PLAIN], [], "which trials succeeded"),
        ([row | {"success": 0} for row in PLAIN], [], "No trial in trials succeeded"),
        (results(a=(1, "yn"), b=(1, "yy")), [], "has one task"),
    ],
)
def test_bad_input_is_named(command, rows, options, message):
    with pytest.raises(BadInputError, match=message):
        command("ladder", rows, *options)


def test_save_replaces_only_a_ladder(command, tmp_path):
    with pytest.raises(BadInputError, match="not a ladder"):
        command("ladder", PLAIN, "--save", tmp_path / "trials.csv")
    for _ in range(2):
        command("ladder", PLAIN, "--save", tmp_path / "ladder.toml")
    with pytest.raises(BadInputError, match="no scored, priced trial of `cheap`"):
        command("ladder", PLAIN[:40], "--replay", tmp_path / "ladder.toml")


def test_a_lead_over_the_best_arm_is_worth_a_cheap_rung_but_not_a_dear_one():
    def fitted(last_usd):
        solves = {"best": range(80), "cheap": range(3, 78), "second": range(78, 84), "last": range(90, 92)}
        usd = {"best": 9, "cheap": 0.1, "second": 0.1, "last": last_usd}
        tries = {arm: (usd[arm], " ".join("ny"[task in solves[arm]] for task in range(100))) for arm in solves}
        return [rung.arm for rung in fit(frame_of(results(**tries))).ladder.rungs]

    assert (fitted(0.1), fitted(4)) == (["cheap", "second", "last"], ["cheap", "second"])


def test_the_default_target_leaves_out_skipped_tasks_that_no_arm_solved():
    rows = results(
        best=(1, "y y y n - " * 20), weak=(0.1, "y y n n n " * 20), odd=(9, "y y n y n " + "y y n n n " * 19)
    )
    study = fit(frame_of(rows))
    assert study.pool.selected.any()
    assert (study.target, [rung.arm for rung in study.ladder.rungs]) == (pytest.approx(0.6), ["weak", "best"])


def test_the_frontier_fills_a_wide_gap_with_a_ladder_that_no_price_would_pick():
    rows = results(cheap=(0.1, "y y y n n " * 8), middle=(1.5, "y y y y n " * 8), dear=(2, "y y y y y " * 8))
    assert [figures["success_rate"] for _, figures in fit(frame_of(rows)).frontier] == [0.6, 0.8, 1]
