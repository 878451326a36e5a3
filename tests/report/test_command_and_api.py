import json
import subprocess
import sys

import pytest

import paircost

ROWS = [
    {"pair": pair, "arm": arm, "cost_usd": cost, "success": (arm, pair) != ("cheap", 4)}
    for arm, costs in {"plain": [10, 12, 8, 10], "cheap": [8, 9, 7, 8]}.items()
    for pair, cost in enumerate(costs, 1)
]


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "trials.csv"
    path.write_text("\n".join(",".join(map(str, cells)) for cells in [ROWS[0], *map(dict.values, ROWS)]))
    return path


def python(*words):
    return subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True, env={}, check=False)


def test_report_prints_json_writes_markdown_and_is_strict(source, tmp_path):
    options = [
        "--json",
        "--interval",
        "paired-t",
        "--success-rule",
        "any-lower",
        "--strict",
        "--markdown",
        tmp_path / "out.md",
    ]
    done = python("-m", "paircost", "report", source, *options)
    printed = json.loads(done.stdout)
    assert printed["comparisons"][0]["interval_pct"] == pytest.approx([-32.9923, -7.0077], abs=1e-4)
    assert (printed["spend_usd"], printed["pooled"], printed["rehearsal"]) == (72, [], False)
    assert done.returncode == 1
    assert "lower_success: cheap succeeded less often than plain (cheap 3/4, plain 4/4)." in done.stderr
    result = paircost.compare(source, interval="paired-t", success_rule="any-lower")
    assert (result.as_json(), result.to_markdown()) == (printed, (tmp_path / "out.md").read_text(encoding="utf-8"))


def test_the_api_gives_the_commands_page(source, tmp_path):
    assert python("-m", "paircost", "report", source, "--html", tmp_path / "out.html").returncode == 0
    assert paircost.compare(source).to_html(details=True) == (tmp_path / "out.html").read_text(encoding="utf-8")


def test_markdown_never_overwrites_a_source(source):
    before = source.read_text()
    assert python("-m", "paircost", "report", source, "--markdown", source).returncode == 2
    assert source.read_text() == before


def test_rows_in_memory_give_the_same_answer_as_a_file(source):
    assert paircost.compare(paircost.from_rows(ROWS)).comparisons == paircost.compare(paircost.load(source)).comparisons


def test_nan_in_a_row_is_an_unknown_cost():
    result = paircost.compare(paircost.from_rows([ROWS[0] | {"cost_usd": float("nan")}, *ROWS[1:]]))
    assert (result.comparisons[0]["n"], result.arms[0]["unknown_costs"]) == (3, 1)


def test_a_missing_file_is_bad_input(tmp_path):
    with pytest.raises(paircost.BadInputError, match="nowhere"):
        paircost.load(tmp_path / "nowhere.csv")


def test_importing_the_package_loads_nothing_heavy():
    assert python("-c", "import sys, paircost; print({'numpy', 'pydantic'} & set(sys.modules))").stdout == "set()\n"


def test_a_missing_value_that_cannot_be_compared_is_unknown():
    class PandasNA:
        def __eq__(self, other):
            raise TypeError("boolean value of NA is ambiguous")

        def __repr__(self):
            return "<NA>"

    trials = paircost.from_rows([ROWS[0] | {"cost_usd": PandasNA()}, *ROWS[1:]])
    assert repr(trials) == "<TrialFrame 'trials': 8 trials>"
    assert paircost.compare(trials).arms[0]["unknown_costs"] == 1


@pytest.mark.parametrize(("metric", "column"), [("tokens", "total_tokens"), ("turns", "turns"), ("time", "duration_s")])
def test_another_metric_needs_no_cost(source, metric, column):
    source.write_text(source.read_text().replace("cost_usd", column))
    printed = json.loads(python("-m", "paircost", "report", source, "--json", "--metric", metric).stdout)
    assert (printed["comparisons"][0]["change_pct"], printed["spend_usd"]) == (pytest.approx(-20), None)
    assert paircost.compare(source, metric=metric).as_json() == printed


def test_a_table_with_no_measured_row_says_why():
    with pytest.raises(paircost.BadInputError, match=r"Left out by `role`: user \(7\)"):
        paircost.compare(paircost.from_rows(row | {"role": "user" if at else "warmup"} for at, row in enumerate(ROWS)))
