"""What is taken from a commit's message, and which of its files judge."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pathspec import GitIgnoreSpec

from paircost.errors import BadInputError
from paircost.history.commits import Change
from paircost.history.project import Project
from paircost.history.roles import Roles
from paircost.history.statement import cleaned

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
    assert split(roles, "test/__snapshots__/a.test.js.snap", "fixtures/b.test.js").tests_to_run == ["test/a.test.js"]
    assert split(roles, "a.test.js", "typings/a.test-d.ts").tests_to_run == ["a.test.js"]
    assert split(roles, "a_test.go", "b/b_test.go", "b/testdata/c.js").tests_to_run == [".", "b"]


def test_data_that_only_the_tests_name_is_the_oracles():
    texts = {
        "test/a.js": "import { b } from '../src/parts/b.js'\nrun('glob-dir', 'docs/usage.md', 'out.json', 'de.json')",
        "src/a.js": "load('de.json')",
        **dict.fromkeys(["src/parts/b.js", "de.json", "samples/glob-dir/a.js", "docs/usage.md", "out.json"], "1"),
        "fixtures/c.js": "1",
        "logo.png": "\0",
        "go.sum": "1",
        "README.md": "1",
    }
    changes = [Change(path, "blob", 1, 0, after=text) for path, text in texts.items()]
    parts = Roles([], "true", []).split(changes, ["src/old.js", "samples/old.js", "docs/old.md", "test/old.js"])
    assert [change.path for change in parts.solution] == ["src/a.js", "src/parts/b.js", "de.json"]
    assert {change.path for change in parts.judges} == {*texts} - {"src/a.js", "src/parts/b.js", "de.json", "README.md"}


@pytest.mark.parametrize(
    ("manifests", "test", "prepare"),
    [
        ({"go.mod": "", "docs/package.json": ""}, "go test ./...", None),
        ({"Cargo.toml": "not TOML"}, "cargo test --workspace", None),
        ({"pyproject.toml": "", "Cargo.toml": ""}, "python -m pytest -q {tests}", "pip install -e . pytest"),
        (
            {"package.json": '{"scripts": {"test": "eslint . && vitest --coverage"}}', "pnpm-lock.yaml": ""},
            "vitest run {tests}",
            "pnpm install --frozen-lockfile",
        ),
        ({"package.json": '{"scripts": {"test": "./jest-like"}}'}, "npm test", "npm install"),
        ({"package.json": "[]"}, None, "npm install"),
    ],
)
def test_commands_are_suggested(manifests, test, prepare):
    assert (Project(manifests, []).test_command, Project(manifests, []).prepare_command) == (test, prepare)


def test_only_a_change_of_dependencies_asks_for_another_install():
    def key(version, needs):
        return Project(
            {"pyproject.toml": f"[project]\nversion = '{version}'\ndependencies = {needs}"}, []
        ).dependencies_key

    assert key(1, ["a"]) == key(2, ["a"]) != key(2, ["b"])
