import pytest
from ladder.made_pools import frame_of, results, sized, two_drafters

from paircost.report.build import build_report


def pick(rows, *keys):
    return [tuple(round(row[key], 2) if isinstance(row[key], float) else row[key] for key in keys) for row in rows]


def test_the_two_drafters_gate_by_gate(command):
    report = command("report", two_drafters())
    assert pick(report["arms"], "arm", "successes") == [("dear", 4), ("cheap", 3)]
    keys = "arm", "gate", "passes", "scored", "over_count", "near_misses", "median_distance"
    assert pick(report["stages"], *keys) == [
        ("dear", "function", 15, 20, 11, 5, 11),
        ("dear", "binary", 4, 20, 0, 11, 0),
        ("cheap", "function", 10, 20, 7, 10, 88),
        ("cheap", "binary", 3, 20, 0, 7, 0),
    ]
    proxy = [row for row in report["stages"] if row["gate"] == "function"]
    assert pick(proxy, "usd_per_pass", "passes_per_usd", "ratio_to_baseline") == [(2.36, 0.42, 1), (0.49, 2.03, 4.8)]
    assert pick(report["overlap"][:1], "both", "only_arm", "only_baseline", "neither", "relation") == [
        (10, 0, 5, 5, "arm_subset")
    ]
    assert pick(report["cliffs"], "arm", "gate", "feature", "falls", "between") == [
        ("cheap", "function", "size", "above", [52, 94])
    ]
    keys = "false_claims", "wrong_distances", "worst_claimed_distance", "worst_true_distance", "recovered"
    assert pick(report["claims"], *keys) == [(11, 0, None, None, 0), (7, 1, 5, 72, 2)]


def test_the_two_drafters_in_words_with_the_proxy_as_the_only_gate(command):
    rows = [{key: value for key, value in row.items() if key != "gate_binary"} for row in two_drafters()]
    for baseline in ("dear", "cheap"):
        text = command("report", rows, "--baseline", baseline, "--full", text=True)
        for words in ("15/20", "10/20", "$2.36", "$0.492", "cheap gets 4.8 times as many", "size between 52 and 94"):
            assert words in text
        assert "The 10 that cheap solves are a strict subset of the 15 that dear solves." in text
        assert "No cliff beyond chance in class." in text


def test_one_small_miss_does_not_hide_the_cliff(command):
    swapped = {18: 108, 108: 18}
    (cliff,) = command("report", [row | {"size": swapped.get(row["size"], row["size"])} for row in two_drafters()])[
        "cliffs"
    ]
    assert (cliff["between"], cliff["solved_before"], cliff["tasks_before"]) == ([52, 94], 10, 11)


def test_the_last_gate_overrules_a_success_column(command):
    report = command("report", [row | {"success": row["gate_function"]} for row in two_drafters()])
    assert pick(report["arms"], "successes") == [(4,), (3,)]
    assert "success_overruled" in [finding["kind"] for finding in report["findings"]]


def test_a_gate_that_was_not_run_is_not_a_failure(command):
    rows = [row | {"gate_binary": ""} if row["arm"] == "cheap" else row for row in two_drafters()]
    last = command("report", rows)["stages"][-1]
    assert (last["passes"], last["scored"], last["over_count"]) == (0, 10, 0)


def test_each_workload_has_its_own_gates():
    rows = [
        {"workload": name, "task": name, "pair": 1, "arm": arm, "cost_usd": 1, "success": 1} | dict.fromkeys(gates, 1)
        for name, gates in (("a", ["gate_build", "gate_tests"]), ("b", ["gate_tests"]))
        for arm in ("plain", "new")
    ]
    stages = build_report(frame_of(rows)).data["stages"]
    assert pick(stages[1::3], "workload", "gate", "last") == [("a", "tests", True), ("b", "tests", True)]
    assert len(stages) == 6


def test_overlap_leaves_out_a_task_that_one_arm_lacks(command):
    report = command("report", results(plain=(1, "y y n n y"), new=(1, "y n y n -")))
    assert pick(report["overlap"], "both", "only_arm", "only_baseline", "neither", "relation") == [
        (1, 1, 1, 1, "neither")
    ]
    (table,) = report["task_tables"]
    assert (table["successes"]["new"], table["scored"]["new"]) == ([1, 0, 1, 0, 0], [1, 1, 1, 1, 0])


def test_one_task_with_one_gate_gets_none_of_the_sections(command):
    text = command("report", results(plain=(1, "yyny"), new=(1, "ynyy")), text=True)
    assert not any(heading in text for heading in ("Gate by gate", "Claims", "Who solves"))


def cliffs(rows):
    paired = [row | {"pair": at // 2 + 1} for at, row in enumerate(rows)]
    return build_report(frame_of(paired)).data["cliffs"]


@pytest.mark.parametrize("tasks", [60, 600])
def test_cliffs_are_found_either_way_and_in_classes(tasks):
    (above,) = cliffs(sized(1, tasks, lambda task: task["size"] <= 80))
    assert above["falls"] == "above" and above["interval"][0] <= 80 < above["interval"][1]
    (below,) = cliffs(sized(2, tasks, lambda task: task["size"] > 80))
    assert below["falls"] == "below" and below["interval"][0] <= 80 < below["interval"][1]
    (kinds,) = cliffs(sized(3, tasks, lambda task: task["kind"] in "ac"))
    assert (kinds["feature"], kinds["values"]) == ("kind", ["b", "d"])


@pytest.mark.parametrize("tasks", [20, 400])
def test_noise_seldom_shows_a_cliff(tasks):
    assert sum(bool(cliffs(sized(seed, tasks))) for seed in range(60)) <= 4
