"""What the hidden tests expect and no agent could guess: signatures, names, exact texts and new files."""

import ast
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from paircost.history.commits import Change
from paircost.history.roles import SOURCE_SUFFIXES, FileSplit

_MOST_ITEMS = 30
_LONGEST_SIGNATURE = 600
_LONGEST_DOCUMENTATION = 600
_SHORTEST_TEXT = 6
WORD = re.compile(r"[^\W\d]\w*")
_STRING_OR_COMMENT = re.compile(
    r'''(?s)""".*?"""|/\*.*?\*/|(?://|# )[^\n]*|"((?:\\.|[^"\\\n])*)"|(?<![&<])'((?:\\.|[^'\\\n])*)'|`([^`]*)`'''
)
_FIELD = re.compile(r"\$?\{[^{}]*\}|%[-+#\d.]*[a-zA-Z]|\\[ntr]")
_DEFINITION = re.compile(
    r"(?m)^[ \t]*(?:(?:export|default|declare|pub\S*|async|const|unsafe|static|abstract) )*"
    r"(?:(?:func(?: \([^)]*\))?|fn|function\*?|def|class|struct|enum|trait|interface|type) (?:self\.)?(\w+)"
    r"|(?:const |let |(?:module\.)?exports\.)(\w+)(?= = (?:async )?(?:function\b|\([^()]*\)[^=\n]*=>|\w+ =>))"
    r"|(?!(?:if|for|while|switch|catch|match|function|func)\b)(\w+)(?=\([^()]*\)(?::[^{\n]*)? \{$))"
)
_SIGNATURE_PIECE = re.compile(r"[()]|\{(?!\})|[;\n]|=>")

Absent = Callable[..., list[str]]  # returns those of its texts that the commit's parent does not hold


@dataclass(frozen=True)
class _Definition:
    name: str
    signature: str
    documentation: str = field(compare=False)
    returns: frozenset[int] = frozenset()  # the lengths of the tuples that a Python function returns or yields


@dataclass(frozen=True)
class Interface:
    """The end of a prompt."""

    text: str
    documentation: str  # of the new definitions in it
    private: list[str]  # the private functions that the tests use, and that the commit adds or reshapes


def interface_of(split: FileSplit, statement: str, absent: Absent) -> Interface:
    sources = [change for change in split.code if change.path.endswith(SOURCE_SUFFIXES)]
    tests = [change for change in split.tests if "\0" not in change.after]
    added_tests = "\n".join(line for change in tests for line in change.added)
    used, in_files = set(WORD.findall(added_tests)), set(WORD.findall("\n".join(each.after for each in tests)))
    old = {definition for change in sources for definition in _definitions(change.path, change.before)}
    own = {definition.name for change in tests for definition in _definitions(change.path, change.after)}
    called = [
        (change.path, each)
        for change in sources
        for each in dict.fromkeys(_definitions(change.path, change.after))
        if each not in old and each.name in (in_files if is_private(each.name) else used) - own
    ]
    old_names = {definition.name for definition in old}
    documents = {each: _indented(each.documentation) for _path, each in called if each.name not in old_names}
    signatures = [f"`{each.signature}` in {path}{documents.get(each, '')}" for path, each in called]
    said = set(WORD.findall(" ".join([statement, *signatures])))
    names = absent(sorted(_shared_names(sources, tests, added_tests) - said - own)[:_MOST_ITEMS], whole_words=True)
    texts = absent([text for text in _shared_texts(sources, tests, added_tests) if text not in statement][:_MOST_ITEMS])
    files = [change.path for change in sources if not change.old_blob and _is_needed(change, split, added_tests)]
    parts = {
        "The tests call these, which are new or changed:": signatures,
        "They use these new names:": [", ".join(f"`{name}`" for name in names)] if names else [],
        "They look for these texts:": [f"`{text}`" for text in texts if text not in names],
        "They need these new files:": files,
    }
    lists = ["\n".join([title, *(f"- {e}" for e in items[:_MOST_ITEMS])]) for title, items in parts.items() if items]
    text = re.sub(r"\AThey", "The tests", "\n\n".join(lists))
    private = sorted({each.name for _path, each in called if is_private(each.name)})
    return Interface(text, "".join(documents.values()), private)


def _indented(documentation: str) -> str:
    """Return the first lines of a definition's documentation, to stand under it in a list."""
    lines = "".join(f"\n  {line}" for line in documentation.splitlines() if line.strip() and "```" not in line)
    return lines if len(lines) <= _LONGEST_DOCUMENTATION else lines[:_LONGEST_DOCUMENTATION].rpartition("\n")[0]


def bare_code(text: str) -> str:
    """Return source code without its comments and strings."""
    return _STRING_OR_COMMENT.sub(lambda found: "\n" * found[0].count("\n"), text)


def is_private(name: str) -> bool:
    return name.startswith("_") and not name.endswith("__")


def _is_needed(new: Change, split: FileSplit, added_tests: str) -> bool:
    stem = re.sub(r"(/(index|__init__|mod))?\.\w+$", "", new.path).rpartition("/")[2]
    is_imported = re.search(rf"(?m)(?:[/.]|^import |^from ){re.escape(stem)}\b(?!\()", added_tests)
    return bool(is_imported) or any(change.path == new.path for change in split.inline_tests)


def _shared_names(sources: Sequence[Change], tests: Sequence[Change], added_tests: str) -> set[str]:
    """Return the names that the commit brings into the code and the tests, and that the tests do not make up."""
    code = _new_words(sources, bare_code)
    in_data = _new_words((each for each in tests if each.path.endswith(".json")), str)
    declared = re.findall(r"(?m)(?:^|\b(?:let|const|var|mut|for|as) )([\w, ]+?)(?: :?= | in | of |:$)", added_tests)
    members = re.findall(r"\.(\w+)", added_tests)
    return (code & (_new_words(tests, bare_code) | in_data)) - (set(WORD.findall(" ".join(declared))) - set(members))


def _new_words(changes: Iterable[Change], read: Callable[[str], str]) -> set[str]:
    return {word for each in changes for word in {*WORD.findall(read(each.after))} - {*WORD.findall(read(each.before))}}


def _shared_texts(sources: Sequence[Change], tests: Sequence[Change], added_tests: str) -> list[str]:
    """Return the parts of the code's new strings, such as error messages, that the tests spell out."""
    in_code = [piece for change in sources for piece in _strings(change.after) if piece not in change.before]
    in_tests = [piece for change in tests for piece in _strings(change.after) if piece in added_tests]
    found = [piece for piece in in_code if piece in added_tests]
    found += [piece for piece in in_tests if any(piece in whole for whole in in_code)]
    return [piece for piece in dict.fromkeys(found) if not any(piece != other and piece in other for other in found)]


def _strings(text: str) -> Iterator[str]:
    for groups in _STRING_OR_COMMENT.findall(text):
        for piece in _FIELD.split("".join(groups).replace("\n", "\\n")):
            if len(piece := piece.strip()) >= _SHORTEST_TEXT and WORD.search(piece):
                yield piece


def _definitions(path: str, text: str) -> Iterator[_Definition]:
    if path.endswith((".py", ".pyi")):
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(text)
            yield from _python_definitions(tree)
        except (SyntaxError, ValueError, RecursionError):
            return
    elif path.endswith(SOURCE_SUFFIXES):
        for found in _DEFINITION.finditer(text):
            yield _Definition(
                "".join(found.groups("")), _signature_at(text, found.start()), _comment_above(text, found.start())
            )


def _python_definitions(scope: ast.AST, owner: str = "") -> Iterator[_Definition]:
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, ast.ClassDef):
            bases = f"({', '.join(map(ast.unparse, node.bases))})" if node.bases else ""
            yield _Definition(node.name, f"class {node.name}{bases}", ast.get_docstring(node) or "")
            yield from _python_definitions(node, node.name)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            keyword = "async def" if isinstance(node, ast.AsyncFunctionDef) else "def"
            result = f" -> {ast.unparse(node.returns)}" if node.returns else ""
            signature = f"{keyword} {owner}{'.' * bool(owner)}{node.name}({ast.unparse(node.args)}){result}"
            results = (each.value for each in ast.walk(node) if isinstance(each, ast.Return | ast.Yield))
            tuples = frozenset(len(each.elts) for each in results if isinstance(each, ast.Tuple))
            called_as = owner if node.name in ("__init__", "__new__") else node.name
            yield _Definition(called_as, signature, ast.get_docstring(node) or "", tuples)
        elif isinstance(node, ast.If | ast.Try):
            yield from _python_definitions(node, owner)


def _comment_above(text: str, start: int) -> str:
    above = map(str.strip, reversed(text[max(0, start - 10 * _LONGEST_DOCUMENTATION) : start].splitlines()))
    lines = [*takewhile(lambda line: line.startswith(("//", "/*", "*", "#[")), above)]
    return "\n".join(line.removesuffix("*/").strip("/* ") for line in reversed(lines) if line[0] != "#")


def _signature_at(text: str, start: int) -> str:
    """Return a definition up to its body, on one line."""
    head, depth = text[start : start + _LONGEST_SIGNATURE], 0
    for piece in _SIGNATURE_PIECE.finditer(head):
        depth += (piece[0] == "(") - (piece[0] == ")")
        if not depth and piece[0] != ")":
            head = head[: piece.start()]
            break
    return re.sub(r"(?<=\() |,? (?=\))", "", " ".join(head.split()))
