"""Tests that fail with the author's own change are skipped, by the runner's own options."""

import re
import shlex
import sys

import pytest

from paircost.history.commits import Change
from paircost.history.skipping import Skipped


@pytest.mark.parametrize(
    ("command", "output", "options"),
    [
        ("pytest -q", "FAILED t/a.py::test_b[c d] - assert 1 - 2\nERROR t/b.py", ["--deselect=t/a.py::test_b[c d]"]),
        ("go test ./...", "--- FAIL: TestA (0.00s)\n    --- FAIL: TestA/b (0.00s)", ["-skip=^(TestA)$"]),
        ("cd a && cargo test", "test a::b ... FAILED\ntest a::c ... ok", ["--", "--skip=a::b"]),
        ("cargo test -- -q", "test a::b ... FAILED", ["--skip=a::b"]),
        ("pytest | tail", "FAILED t/a.py::test_b", None),
        ("pytest", "ERROR t/a.py - ImportError", None),
        ("pytest", "".join(f"FAILED a.py::test_{number}\n" for number in range(21)), None),
    ],
)
def test_failures_become_options(command, output, options):
    skipped = Skipped().and_those_in(output, command)
    assert (skipped and skipped.options) == options


@pytest.mark.parametrize("output", [" FAIL  test/a.test.js > sums > of (1+1)", "  \u25cf sums \u203a of (1+1)"])
def test_a_title_is_skipped_as_text(output):
    _option, pattern = Skipped().and_those_in(output, "npx vitest run {tests}").options
    titles = ["sums of (1+1)", "sums > of (1+1)", "sums of 11", "sums of (1+1) twice"]
    assert [title for title in titles if re.search(pattern, title)] == titles[2:]


@pytest.mark.parametrize(
    ("name", "added", "covered"),
    [
        ("t.py::T::test_a[1]", "def test_a(self, n): ...", True),
        ("t.py::test_old", "def test_old_and_new(): ...", True),
        ("TestA", "func TestA(t *testing.T) {}", True),
        ("tests::a", "#[test]\n#[should_panic]\nfn a() {}", True),
        ("sums > of two", "it('of two', () => {})", True),
        ("sums > of two", "it('of two halves', () => {})", False),
        ("t.py::test_a", "def test_a(): ...\ndef test_b(): ...", False),
        ("t.py::test_old", "", False),
    ],
)
def test_a_commits_new_tests_may_not_all_be_skipped(name, added, covered):
    old = "def test_old(): ...\n"
    assert Skipped([name]).cover_all_new([Change("t", "blob", 1, 0, before=old, after=old + added)]) is covered


def test_a_commit_is_kept_if_its_other_tests_prove_it(app):
    browser = "import calc\ndef test_browser():\n    assert False\n"
    app.commit("Start", {"calc.py": "TWO = 1\n", "test_calc.py": browser})
    fix = {"calc.py": "TWO = 1 + 1\n", "test_calc.py": f"{browser}def test_two():\n    assert calc.TWO == 2\n"}
    commit = app.commit("Give the constant TWO its value", fix)
    app.tasks(f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {shlex.quote(sys.executable)} -m pytest -q")
    assert [row["skipped_tests"] for row in app.table()] == ["1"]
    assert (app.task(commit) / "prompt.md").read_text().endswith("do not count:\n- test_calc.py::test_browser\n")
