"""What is taken from a commit's message, and which of its files judge."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pathspec import GitIgnoreSpec

from paircost.errors import BadInputError
from paircost.history.commits import Change
from paircost.history.roles import Roles
from paircost.history.statement import cleaned, says_enough, with_new_names

FIX = "return max(total - discount, 0)"


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Fix totals (#123)", "Fix totals"),
        ("Fix totals\n\nFixes #12, #13.\nCloses: own/er#4", "Fix totals"),
        ("gh-123: Fix totals", "Fix totals"),
        ("Fix totals\n\nSigned-off-by: A <a@example.com>\nChange-Id: I12\nCo-Authored-By: B", "Fix totals"),
        ("Fix totals\n\n(cherry picked from commit 0a1b2c3d4e)", "Fix totals"),
        ("Fix totals, broken in 0a1b2c3 last week", "Fix totals, broken last week"),
        ("Fix totals\n\nSee https://example.com/own/er/pull/7.diff", "Fix totals"),
        (f"Fix totals\n\n```py\n    {FIX}\n```\nThanks", "Fix totals\n\nThanks"),
        (f"Fix totals with `{FIX}`", "Fix totals with …"),
        ("Fix totals\n\ndiff --git a/x b/x\n--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a\n+b\nThanks", "Fix totals\n\nThanks"),
        ("Parse http://a.example/b and 0ddba11", "Parse http://a.example/b and 0ddba11"),
        (
            "pr: keep 1234567, defaced, #fff and &#39;\n\n  Note: twice",
            "pr: keep 1234567, defaced, #fff and &#39;\n\n  Note: twice",
        ),
    ],
)
def test_a_message_loses_only_the_ways_to_the_fix(message, expected):
    assert cleaned(message, [FIX], ["parse('http://a.example/b', '0ddba11')"]) == expected


@given(st.text(st.characters(exclude_characters="\0")), st.binary(min_size=20, max_size=20), st.text(" ()[].,\n"))
def test_no_hash_survives(text, commit, after):
    hashed = f"a1{commit.hex()[2:]}"
    statement = cleaned(f"{text} {hashed}{after}", [], [])
    assert hashed not in statement
    assert "\0" not in statement


def test_a_message_must_say_something():
    assert list(map(says_enough, ["wip", "fix tests", "v1.2.3", "Fix the parser", "修复解析器"])) == [0, 0, 0, 1, 1]


def test_new_names_that_the_tests_call_are_given():
    code = ["def clamp(n):", "def _inner(n):", "def moved():", "class Said:", "exports.limit = 3"]
    statement = with_new_names("Add Said", code, ["clamp(limit), moved(), Said()"], lambda name: name == "moved")
    assert statement == "Add Said\n\nThe tests expect these new names: clamp, limit."


def split(roles, *paths):
    return roles.split([Change(path, "blob", 1, 0) for path in paths])


def test_nothing_that_judges_is_delivered():
    roles = Roles([], "./ci.sh && make check", [".venv", "web/node_modules"])
    judges = ["tests", "tests/a/b.txt", "a/test/b.js", "a/b_test.go", "a/b.spec.ts", "spec/a.rb", "a/conftest.py"]
    judges += ["package.json", "ci.sh", "Makefile", ".venv/a.pth", "web/node_modules/a/b", ".git/config", "pytest/a.py"]
    work = ["src/contest.py", "src/latest.js", "api/spec/a.json", "lib/testing/a.py", "a/Makefile", "README.md"]
    assert list(GitIgnoreSpec.from_lines(roles.deliver).match_files(judges + work)) == work
    assert [change.path for change in split(roles, *judges, *work).code] == work[:-1]


def test_the_users_patterns_replace_the_usual_ones():
    parts = split(Roles(["checks/", "/App.Tests"], "true", []), "a/checks/b/c", "App.Tests/a.cs", "tests/a.py")
    assert [change.path for change in parts.tests] == ["a/checks/b/c", "App.Tests/a.cs"]
    with pytest.raises(BadInputError, match="negated"):
        Roles(["!tests"], "true", [])


def test_only_tests_are_given_to_the_runner():
    roles = Roles([], "true", [])
    assert split(roles, "tests/test_a.py", "tests/util.py", "tests/test_a.json").tests_to_run == ["tests/test_a.py"]
    assert split(roles, "test/parse.js", "test/helpers.js", "test/fixtures/a.js").tests_to_run == ["test/parse.js"]
