"""What was billed and is in no log, so that a total can say what it leaves out."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from paircost.analysis.spend.rates import RateBook
from paircost.pricing.tokens import Tokens
from paircost.sources.conversation import Step
from paircost.sources.sessions.lines import Reading

Kind = Literal["compactions", "output_tokens", "subagents", "side_calls", "broken_lines", "unreadable_files"]


@dataclass(frozen=True)
class Gap:
    """One kind of thing that the logs lack, with a guess at its cost where one can be made."""

    kind: Kind
    count: int
    about_usd: float | None = None


def gaps_in(reading: Reading, book: RateBook) -> list[Gap]:
    outputs = [Step(model, Tokens(output=tokens), []) for model, tokens in reading.lacking_output.items()]
    gaps = [
        Gap("output_tokens", sum(reading.lacking_output.values()), _cost(outputs, book)),
        Gap("compactions", len(reading.lacking_compactions), _cost(reading.lacking_compactions, book)),
        Gap("subagents", reading.lacking_subagents),
        Gap("side_calls", reading.sessions_without_totals),
        Gap("broken_lines", reading.broken_lines),
        Gap("unreadable_files", len(reading.unreadable_files)),
    ]
    return [gap for gap in gaps if gap.count]


def _cost(steps: Iterable[Step], book: RateBook) -> float | None:
    usd = 0.0
    for step in steps:
        if (rates := book.of(step).for_prompt(step.tokens.prompt)) is None:
            return None
        usd += rates.cost(step.tokens)
    return usd
