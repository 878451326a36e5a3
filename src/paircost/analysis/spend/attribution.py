"""Splitting a conversation's bill among what its calls carried and wrote."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Literal

from paircost.analysis.spend.context import Context
from paircost.analysis.spend.rates import RateBook, TokenRates
from paircost.pricing.tokens import TOKEN_CLASSES, Tokens
from paircost.sources.conversation import COMPACTION, OTHER, OUTPUT, PROMPTS, SUBAGENTS, Conversation, Step, Thread

Cause = Literal[
    "short-pause", "long-pause", "model-changed", "opening-changed", "history-changed", "new-prompt", "unexplained"
]
WRITTEN = "as it was written"
SHORT_LIFE_S, LONG_LIFE_S = 300, 3600

_LEAST_LOSS_TOKENS = 1024  # providers cache in blocks, and leave a prompt's tail out
_USUAL_PROPORTIONS = TokenRates(1, 5, 0.1, 1.25, 2)  # to split a stated cost whose rates are not known
_WHOLE_THREADS = {"subagent": SUBAGENTS, "compaction": COMPACTION, "side": OTHER}


@dataclass(slots=True)
class Use:
    """The priced calls to one model on one day."""

    calls: int = 0
    usd: float = 0
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write_5m: int = 0
    cache_write_1h: int = 0

    @property
    def tokens(self) -> Tokens:
        return Tokens(self.input, self.output, self.cache_read, self.cache_write_5m, self.cache_write_1h)

    def add(self, calls: int, usd: float, tokens: Tokens) -> None:
        self.calls += calls
        self.usd += usd
        self.input += tokens.input
        self.output += tokens.output
        self.cache_read += tokens.cache_read
        self.cache_write_5m += tokens.cache_write_5m
        self.cache_write_1h += tokens.cache_write_1h


@dataclass
class Attribution:
    """A bill and its parts. `parts` and `uses` each add up to it, and the other sums lie within it."""

    parts: defaultdict[tuple[str, str], float] = field(default_factory=lambda: defaultdict(float))  # source, detail
    uses: defaultdict[tuple[str, date | None], Use] = field(default_factory=lambda: defaultdict(Use))  # model, day
    lost_cache: defaultdict[Cause, float] = field(default_factory=lambda: defaultdict(float))
    excess: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))  # of long results, by source
    saved_by_lifetime: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))  # "5m" and "1h"
    servers_called: set[str] = field(default_factory=set)
    short_pauses: int = 0
    estimated_usd: float = 0
    unpriced: Counter[str] = field(default_factory=Counter)  # calls that are in no sum of dollars, by model

    @property
    def usd(self) -> float:
        return sum(use.usd for use in self.uses.values())

    @property
    def calls(self) -> int:
        return sum(use.calls for use in self.uses.values()) + self.unpriced.total()

    def by_source(self) -> dict[str, float]:
        """Return each source's dollars, the dearest first."""
        sums: defaultdict[str, float] = defaultdict(float)
        for (source, _), usd in self.parts.items():
            sums[source] += usd
        return {source: usd for source, usd in sorted(sums.items(), key=lambda item: -item[1]) if usd > 0}

    def add(self, other: "Attribution") -> None:
        for name in ("parts", "lost_cache", "excess", "saved_by_lifetime", "unpriced"):
            sums = getattr(self, name)
            for key, amount in getattr(other, name).items():
                sums[key] += amount
        for key, use in other.uses.items():
            self.uses[key].add(use.calls, use.usd, use.tokens)
        self.servers_called |= other.servers_called
        self.short_pauses += other.short_pauses
        self.estimated_usd += other.estimated_usd


def attribute(conversation: Conversation, book: RateBook) -> Attribution:
    result = Attribution(servers_called=conversation.servers_called)
    for thread in conversation.threads:
        if any(step.paid for step in thread.steps):
            _attribute_thread(thread, book, result)
    return result


def _attribute_thread(thread: Thread, book: RateBook, result: Attribution) -> None:
    context = Context(thread.steps, result.parts, result.excess) if thread.role == "main" else None
    cache = _Cache(thread, result)
    whole = (OUTPUT, WRITTEN) if context else (_WHOLE_THREADS[thread.role], thread.name)
    last, last_prompt = None, 0
    for step in thread.steps:
        tokens = step.tokens
        read = tokens.cache_read
        prompt = read + tokens.input + tokens.cache_write_5m + tokens.cache_write_1h
        if not context or not prompt:
            held: float = min(prompt, last_prompt) if step.calls else 0
        elif last is None or step.restart:
            held = context.restart(step.added, prompt)
        else:
            held = context.extend(step.added, last_prompt, prompt, last.tokens.output, read)
        if step.paid and (priced := _price(step, prompt, book, result)):
            rates, fresh_rate, usd = priced
            if context and prompt:
                context.charge(read, rates.cache_read, fresh_rate)
                usd = tokens.output * rates.output
            result.parts[whole] += usd
            cache.note(step, last, held - read, rates, fresh_rate, held < last_prompt)
        if prompt:
            last, last_prompt = step, prompt
    if context:
        context.settle()


def _price(step: Step, prompt: int, book: RateBook, result: Attribution) -> tuple[TokenRates, float, float] | None:
    """Add a call to the bill. Return its rates, the mean rate of its uncached prompt, and what its tokens cost."""
    tokens, on_day = step.tokens, book.of(step)
    rates = on_day.for_prompt(prompt if step.calls else 0)
    if rates and rates.unknown and not rates.cover(tokens, step.web_searches):
        rates = None
    if step.usd is not None:
        rates = _scaled_to(step.usd, step, rates)
    elif rates is None:
        name = " ".join(filter(None, (step.model, step.tier, step.region)))
        result.unpriced[name] += step.calls or name not in result.unpriced  # a total stands for one call at least
        return None
    fresh_usd = tokens.input * rates.input
    fresh_usd += tokens.cache_write_5m * rates.cache_write_5m + tokens.cache_write_1h * rates.cache_write_1h
    usd = fresh_usd + tokens.cache_read * rates.cache_read + tokens.output * rates.output
    fees = step.web_searches * rates.web_searches if usd or step.usd is None else step.usd
    if fees:
        result.parts[OTHER, "charges with no tokens"] += fees
    result.uses[on_day.model_and_day].add(step.calls, usd + fees, tokens)
    if step.estimated:
        result.estimated_usd += usd + fees
    return rates, fresh_usd / (prompt - tokens.cache_read or 1), usd


def _scaled_to(usd: float, step: Step, rates: TokenRates | None) -> TokenRates:
    """Return rates in the same proportions, at which the call costs what was stated."""
    if rates is None or not rates.cost(step.tokens):
        rates = _USUAL_PROPORTIONS
    scale = usd / (rates.cost(step.tokens) + step.web_searches * rates.web_searches or 1)
    return replace(rates, **{name: getattr(rates, name) * scale for name in (*TOKEN_CLASSES, "web_searches")})


class _Cache:
    """Follows one thread's cache: what was lost and why, and what the other lifetime would have cost."""

    def __init__(self, thread: Thread, result: Attribution) -> None:
        self._result = result
        self._in_use = any(step.tokens.prompt > step.tokens.input for step in thread.steps)
        self._life_s = SHORT_LIFE_S

    def note(
        self, step: Step, last: Step | None, lost: float, rates: TokenRates, fresh_rate: float, edited: bool
    ) -> None:
        """Take in a call that paid the full rate for `lost` tokens which the last call had sent too."""
        tokens, saved = step.tokens, self._result.saved_by_lifetime
        pause_s = step.at - last.at if last and last.at and step.at else 0
        premium = rates.cache_write_1h - rates.cache_write_5m
        rewritten = 0.0
        if last and lost > _LEAST_LOSS_TOKENS and self._in_use:
            cause = self._cause(step, last, pause_s, edited)
            self._result.lost_cache[cause] += lost * max(fresh_rate - rates.cache_read, 0)
            rewritten = min(lost, tokens.cache_write_5m) if cause == "short-pause" else 0
        if SHORT_LIFE_S < pause_s <= LONG_LIFE_S:
            self._result.short_pauses += 1
            if self._life_s == LONG_LIFE_S:
                saved["5m"] -= tokens.cache_read * (rates.cache_write_5m - rates.cache_read)
        if tokens.cache_write_1h:
            saved["5m"] += tokens.cache_write_1h * premium
        if tokens.cache_write_5m and premium > 0:
            saved["1h"] += rewritten * (rates.cache_write_1h - rates.cache_read) - tokens.cache_write_5m * premium
        if tokens.cache_write_5m or tokens.cache_write_1h:
            self._life_s = LONG_LIFE_S if tokens.cache_write_1h > tokens.cache_write_5m else SHORT_LIFE_S

    def _cause(self, step: Step, last: Step, pause_s: float, edited: bool) -> Cause:
        if step.model != last.model:
            return "model-changed"
        if pause_s > self._life_s:
            return "long-pause" if pause_s > LONG_LIFE_S else "short-pause"
        if step.new_opening:
            return "opening-changed"
        if edited or step.restart:
            return "history-changed"
        # At a user's turn, clients drop old thinking and apply a change of mode, and log neither.
        return "new-prompt" if any(piece[:2] == (PROMPTS, "") for piece in step.added) else "unexplained"
