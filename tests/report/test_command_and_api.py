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
    options = ["--json", "--interval", "paired-t", "--strict", "--markdown", tmp_path / "out.md"]
    done = python("-m", "paircost", "report", source, *options)
    printed = json.loads(done.stdout)
    assert printed["comparisons"][0]["interval_pct"] == pytest.approx([-32.9923, -7.0077], abs=1e-4)
    assert (printed["spend_usd"], printed["pooled"], printed["rehearsal"]) == (72, [], False)
    assert (done.returncode, "lower_success" in done.stderr) == (1, True)
    result = paircost.compare(source, interval="paired-t")
    assert (result.as_json(), result.to_markdown()) == (printed, (tmp_path / "out.md").read_text(encoding="utf-8"))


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
