"""The built-in workloads by name: how each is made and judged, and what it needs of the machine."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from paircost.workloads.builtin.dice import Dice
from paircost.workloads.builtin.generators import edit, log
from paircost.workloads.builtin.variant import Variant

_JUDGE = "{python} -I .oracle/judge.py .oracle/expected.json"
_JUDGE_ANSWER = f'{_JUDGE} < "$PAIRCOST_ANSWER"'


@dataclass(frozen=True)
class Tool:
    name: str
    probe: tuple[str, ...]  # exits 0 where the tool is usable
    install: str

    def missing(self, workload: str) -> str:
        return f"workloads.{workload}: this built-in needs {self.name}. Install it with: {self.install}"


GIT = Tool("git", ("git", "--version"), "apt install git, or brew install git")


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


BUILTINS = {
    "log": Builtin(log.KINDS),
    "edit": Builtin(edit.KINDS, _JUDGE),
}
