"""The built-in workloads by name: how each is made and judged, and what it needs of the machine."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from paircost.workloads.builtin.dice import Dice
from paircost.workloads.builtin.generators import (
    code_search,
    data_analysis,
    edit,
    fix_loop,
    git_history,
    log,
    orders_json,
)
from paircost.workloads.builtin.variant import Variant

_JUDGE = "{python} -IS .oracle/judge.py .oracle/expected.json"
_JUDGE_ANSWER = f'{_JUDGE} < "$PAIRCOST_ANSWER"'
_JUDGE_SCRIPT = (
    "python3 analysis.py .oracle/data > .oracle/printed && "
    "{python} -IS .oracle/judge.py .oracle/held-out.json < .oracle/printed"
)


@dataclass(frozen=True)
class Tool:
    name: str
    probe: tuple[str, ...]  # exits 0 where the tool is usable
    install: str

    def missing(self, workload: str) -> str:
        return f"workloads.{workload}: this built-in needs {self.name}. Install it with: {self.install}"


GIT = Tool("git", ("git", "--version"), "apt install git, or brew install git")
_NODE = Tool(
    "Node.js 20 or later",
    ("node", "-e", "process.exit(parseInt(process.versions.node) >= 20 ? 0 : 1)"),
    "brew install node, or a release from nodejs.org",
)
_RUBY = Tool("Ruby", ("ruby", "--version"), "apt install ruby, or brew install ruby")
_MINITEST = Tool(
    "Ruby's minitest, outside your home's gem folder",
    ("ruby", "-e", 'require "minitest/autorun"'),
    "apt install ruby-minitest, or gem install --no-user-install minitest",
)
_PYTHON = Tool(
    "python3, 3.8 or later",
    ("python3", "-c", "import sys, unittest; sys.exit(sys.version_info < (3, 8))"),
    "apt install python3, or brew install python",
)


@dataclass(frozen=True)
class Builtin:
    kinds: Mapping[str, Callable[[Dice], Variant]]
    gate: str = _JUDGE_ANSWER  # {python} is the Python that runs paircost
    earlier_gates: Mapping[str, str] = field(default_factory=dict)
    deliver: list[str] | None = None
    needs: tuple[Tool, ...] = ()

    def variant(self, name: str, seed: int, number: int) -> tuple[str, Variant]:
        """The kinds take turns, in an order that the seed draws, so that a pool holds as many of each."""
        kinds = Dice(f"{name}/{seed}").shuffled(self.kinds)
        kind = kinds[(number - 1) % len(kinds)]
        return kind, self.kinds[kind](Dice(f"{name}/{seed}/{number}"))


def _fix_loop(language: fix_loop.Language, *needs: Tool) -> Builtin:
    return Builtin({"fix-bugs": language.fix_bugs}, _JUDGE, deliver=[f"/{language.sources}/**"], needs=needs)


BUILTINS = {
    "js-tests": _fix_loop(fix_loop.JS, _NODE),
    "ruby-tests": _fix_loop(fix_loop.RUBY, _RUBY, _MINITEST),
    "python-tests": _fix_loop(fix_loop.PYTHON, _PYTHON),
    "log": Builtin(log.KINDS),
    "git-history": Builtin(git_history.KINDS, needs=(GIT,)),
    "code-search": Builtin(code_search.KINDS),
    "json": Builtin(orders_json.KINDS),
    "edit": Builtin(edit.KINDS, _JUDGE),
    "data-analysis": Builtin(data_analysis.KINDS, earlier_gates={"script": _JUDGE_SCRIPT}, needs=(_PYTHON,)),
}
