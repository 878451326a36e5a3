"""What a prompt tells an agent, and which prompts are marked as unfair."""

import pytest

from paircost.history.candidates import Reason, find_candidates
from paircost.history.commits import Change, History
from paircost.history.interface import interface_of
from paircost.history.marks import gives_away, is_thin
from paircost.history.roles import Roles


def split_of(path, before, after, test):
    tests = f"tests/a{path[path.index('.') :]}"
    return Roles([], "true", []).split(
        [Change(path, "new", 1, 1, "old", before, after), Change(tests, "new", 1, 0, after=test)]
    )


def interface(path, before, after, test):
    return interface_of(
        split_of(path, before, after, test), "", lambda texts, **_: [t for t in texts if t not in before]
    )


@pytest.mark.parametrize(
    ("path", "after", "signature"),
    [
        (
            "a.py",
            "class A:\n  def clamp(\n self, n: int, *, most=9\n) -> int:\n   return BODY",
            "def A.clamp(self, n: int, *, most=9) -> int",
        ),
        (
            "a.ts",
            "export function clamp(\n  n: number,\n  o = {},\n): number {\n BODY }",
            "export function clamp(n: number, o = {}): number",
        ),
        ("a.js", "export const clamp = async (n, { most }) => BODY", "export const clamp = async (n, { most })"),
        ("a.js", "class A {\n  static clamp(n) {\n BODY } }", "static clamp(n)"),
        (
            "a.go",
            "func (a *A) clamp(n interface{}) (int, error) { BODY }",
            "func (a *A) clamp(n interface{}) (int, error)",
        ),
        ("a.rs", "pub(crate) fn clamp<T: Ord>(n: [T; 2]) -> T { BODY }", "pub(crate) fn clamp<T: Ord>(n: [T; 2]) -> T"),
    ],
)
def test_a_new_signature_is_stated_without_its_body(path, after, signature):
    stated = interface(path, "", after, "clamp(1)").text
    assert stated == f"The tests call these, which are new or changed:\n- `{signature}` in {path}"
    assert not interface(path, after.replace("BODY", "OLD"), after, "clamp(1)").text
    assert not interface(path, "", after, "other(1)").text


@pytest.mark.parametrize(
    ("path", "after"),
    [
        ("a.py", 'def clamp(n):\n    """Keeps n in range."""'),
        ("a.js", "let a\n/**\n * Keeps n in range.\n */\nfunction clamp(n) {}"),
        ("a.rs", "// Other\n\n/// Keeps n in range.\n#[inline]\nfn clamp(n: u8) {}"),
    ],
)
def test_a_new_definition_comes_with_its_documentation(path, after):
    assert interface(path, "", after, "clamp(1)").text.endswith(f" in {path}\n  Keeps n in range.")


def test_new_options_and_messages_are_stated_but_not_the_fixs_own_names():
    after = "function run(o) {\n let total = o.maxDepth // deep\n throw Error(`Depth ${total} is past the limit`) }"
    test = "let total = run({ maxDepth: 1 }) // deep\nexpect(total).toThrow('past the limit')"
    assert interface("a.js", "function run(o) {\n}", after, test).text == (
        "The tests use these new names:\n- `maxDepth`\n\nThey look for these texts:\n- `past the limit`"
    )


def test_a_private_function_with_a_new_shape_is_marked():
    before = "def _open():\n    return 1, 2, 3"
    assert interface("a.py", before, "def _open():\n    return 1, 2", "a, b = _open()").private == ["_open"]
    assert not interface("a.py", before, "def _open():\n    return 1, 2, 4", "a, b, c = _open()").private


def test_a_thin_prompt_says_nothing_particular():
    thin = ["", "wip", "v1.2.3", "Fix some more edge cases, and update the tests", "Fix glob pattern regression"]
    enough = ["fix: allow hex input in UintSlice", "Strip all ANSI sequences", "修复解析器忽略空行的问题"]
    assert list(filter(is_thin, thin + enough)) == thin


@pytest.mark.parametrize(
    ("statement", "told"),
    [
        ("The `total` of an order is never negative", ""),
        ("Have total() take the `max(price - discount, 0)`", "max(price - discount, 0)"),
        ("In total(), call _round_down unless order.is_free", "_round_down, is_free"),
        ("Totals were negative, as _round_down had no floor", "_round_down"),
        ("Totals were negative.\n\nFix: give them a floor", "Fix: …"),
        ("Fix: totals were negative", ""),
    ],
)
def test_a_prompt_that_quotes_what_only_the_fix_has_gives_it_away(statement, told):
    after = "def total(order):\n    return 0 if order.is_free else _round_down(max(price - discount, 0))"
    assert gives_away(statement, split_of("a.py", "", after, "assert total(order) == 0")) == told


def test_prompts_draw_on_the_changelog(app, tmp_path):
    def fix(message, number, files):
        app.commit(message, {"a.py": f"a = {number}", "test_a.py": f"assert a == {number}"} | files)

    old = "# Changes\n\n- An older entry.\n"
    fix("Start", 0, {"CHANGES.md": old})
    fix("Fix it", 1, {"CHANGES.md": f"{old}- {{func}}`total` rounds half\n  a cent up. {{issue}}`7` {{pr}}`8`\n"})
    fix("Fix it (#12)\n\nThe fix is to count to two.", 2, {})
    fix("Fix it", 3, {".changeset/a.md": "---\n'app': patch\n---\n\nRefunds keep their currency.\n"})
    fix("Fix it (#1)", 4, {})
    app.commit("Release", {"CHANGES.md": f"{old}* Empty orders cost nothing ([#12](https://example.com/12))\n"})
    history = History(app.path, tmp_path / "clone")
    _release, *found, _start = find_candidates(history, history.commits(9), Roles([], "true", []))
    assert [each.prompt.removeprefix("Fix it\n\nThe changelog will say:\n- ") for each in found] == [
        "Fix it",
        "Refunds keep their currency.",
        "Empty orders cost nothing",
        "`total` rounds half a cent up.",
    ]
    assert [each.mark and each.mark.reason for each in found] == [Reason.THIN, None, None, None]
