"""The pieces of one thread's prompt, sized in tokens, with what each has cost so far.

No tokenizer is needed: the provider's counts say how much each prompt grew, and the new pieces share that growth.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise

from paircost.sources.conversation import BUILT_IN_TOOLS, COMPACTION, OPENING, OTHER, OUTPUT, TOOL, Piece, Step

NOT_ITEMISED = "not itemised in the log"
TRIMMED_TO_TOKENS = 2_000

_USUAL_RATIO = 3.8  # characters of prose to a token
_MOST_CHARS_PER_TOKEN = 8
_FRAMING_TOKENS = 200  # more than the markup around one piece
_LEAST_TOKENS = 0.1  # a piece that has shrunk to this is gone, or a sliding window would be slower at each call
_STEPS_TO_LEARN_FROM = 40
_CHARS_TO_LEARN_FROM = 1_000


class Context:
    """Adds each piece's cost to `parts`, and to `excess` what tools' results cost beyond TRIMMED_TO_TOKENS."""

    def __init__(
        self, steps: Sequence[Step], parts: defaultdict[tuple[str, str], float], excess: defaultdict[str, float]
    ) -> None:
        self._parts, self._excess = parts, excess
        self._steps = steps
        self._unitemised_opening: float | None = None
        self._pieces: list[Piece] = []
        self._ends: list[float] = []  # where each piece ends in the prompt
        # A price for each token of this piece and of all before it, so that charging a call takes no pass over them.
        self._prices: list[float] = []

    def restart(self, added: Sequence[Piece], prompt: int) -> float:
        """Begin a prompt that does not extend the last, and return how many of its tokens were in the last."""
        before = self._sizes_by_source()
        self.settle()
        pieces, sizes = list(added), self._guessed_sizes(added)
        rest = prompt - sum(sizes)
        if not any(sizes) or (rest > 0 and not any(detail == BUILT_IN_TOOLS for _, detail, _ in added)):
            if self._unitemised_opening is None:
                self._unitemised_opening = rest
            opening = min(rest, self._unitemised_opening)
            source = COMPACTION if any(source == COMPACTION for source, _, _ in added) else OTHER
            pieces = [(OPENING, NOT_ITEMISED, 0), *pieces, (source, NOT_ITEMISED, 0)]
            sizes = [opening, *sizes, rest - opening]
        self._replace(pieces, sizes, prompt)
        return sum(min(size, before[source]) for source, size in self._sizes_by_source().items())

    def extend(self, added: Sequence[Piece], before: int, prompt: int, last_output: int, cache_read: int) -> float:
        """Add pieces to a prompt of `before` tokens, and return how many of those it still holds."""
        growth, chars, reply_chars = prompt - before, 0, 0
        for source, _, length in added:
            chars += length
            if source == OUTPUT:
                reply_chars += length
        if growth < 0 or (growth * _MOST_CHARS_PER_TOKEN < chars and 0 < cache_read < before - _FRAMING_TOKENS):
            return self._shrink(added, prompt, cache_read)
        # The reply's size is known, unless the log undercounts it or its thinking was not sent back.
        rest_chars = chars - reply_chars
        known = 0 < reply_chars <= last_output * 6 and (growth - last_output) * _MOST_CHARS_PER_TOKEN >= rest_chars
        shared, shared_chars = (growth - last_output, rest_chars) if known else (growth, chars)
        explained = min(shared, shared_chars + _FRAMING_TOKENS * len(added)) if shared_chars else 0
        per_char = explained / shared_chars if shared_chars else 0
        per_reply_char = last_output / reply_chars if known else per_char
        end: float = before
        ends, prices = self._ends, self._prices
        for source, _, length in added:
            end += length * (per_reply_char if source == OUTPUT else per_char)
            ends.append(end)
            prices.append(0)
        self._pieces += added
        if explained < shared:
            self._pieces.append((OTHER, NOT_ITEMISED, 0))
            ends.append(prompt)
            prices.append(0)
        ends[-1] = prompt
        return before

    def charge(self, cache_read: int, read_rate: float, fresh_rate: float) -> None:
        """Charge one call. A cache holds the start of a prompt, so the first `cache_read` tokens pay the lower rate."""
        self._prices[-1] += fresh_rate
        whole = bisect_right(self._ends, cache_read)
        start = self._ends[whole - 1] if whole else 0
        if whole:
            self._prices[whole - 1] += read_rate - fresh_rate
        if cache_read > start:
            share = (cache_read - start) / (self._ends[whole] - start) * (read_rate - fresh_rate)
            self._prices[whole] += share
            if whole:
                self._prices[whole - 1] -= share

    def settle(self) -> None:
        """Move what the pieces have cost to the totals."""
        parts = self._parts
        prices = reversed(list(accumulate(reversed(self._prices))))
        start = 0.0
        for (source, detail, _), end, price in zip(self._pieces, self._ends, prices, strict=True):
            size, start = end - start, end
            parts[source, detail] += size * price
            if size > TRIMMED_TO_TOKENS and source.startswith(TOOL):
                self._excess[source] += (size - TRIMMED_TO_TOKENS) * price
        self._prices = [0] * len(self._prices)

    def _shrink(self, added: Sequence[Piece], prompt: int, cache_read: int) -> float:
        """Make room for new pieces in a prompt from which the client dropped something that the log does not name."""
        self.settle()
        sizes, new = self._sizes(), self._guessed_sizes(added)
        dropped = self._ends[-1] + sum(new) - prompt
        # What was read from the cache is intact. Of the rest, clients drop old thinking first, and never the opening.
        later = range(bisect_right(self._ends, cache_read), len(sizes))
        replies = [index for index in later if self._pieces[index][0] == OUTPUT]
        for suspects in (replies, [index for index in later if self._pieces[index][0] != OPENING]):
            held = sum(sizes[index] for index in suspects)
            if 0 < dropped <= held or (held and suspects is not replies):
                for index in suspects:
                    sizes[index] *= max(1 - dropped / held, 0)
                break
        self._replace([*self._pieces, *added], [*sizes, *new], prompt)
        return prompt - sum(new)

    def _replace(self, pieces: list[Piece], sizes: list[float], prompt: int) -> None:
        """Hold these pieces, scaled to fill the prompt."""
        scale = prompt / (sum(sizes) or 1)
        kept = [(piece, size * scale) for piece, size in zip(pieces, sizes, strict=True) if size > _LEAST_TOKENS]
        self._pieces = [piece for piece, _ in kept] or [(OTHER, NOT_ITEMISED, 0)]
        self._ends = [*accumulate(size for _, size in kept[:-1]), prompt]
        self._prices = [0] * len(self._pieces)

    def _sizes(self) -> list[float]:
        return [end - start for start, end in pairwise([0, *self._ends])]

    def _sizes_by_source(self) -> defaultdict[str, float]:
        sizes: defaultdict[str, float] = defaultdict(float)
        for (source, _, _), size in zip(self._pieces, self._sizes(), strict=True):
            sizes[source] += size
        return sizes

    def _guessed_sizes(self, added: Sequence[Piece]) -> list[float]:
        """Size pieces whose size no growth gives."""
        return [
            chars / (self._chars_per_token[source.startswith(TOOL)] if chars > _CHARS_TO_LEARN_FROM else _USUAL_RATIO)
            for source, _, chars in added
        ]

    @cached_property
    def _chars_per_token(self) -> list[float]:
        """Return the thread's own ratios: for prose, and for tools' results."""
        chars, tokens = [0, 0], [0, 0]
        for before, step in pairwise(self._steps[:_STEPS_TO_LEARN_FROM]):
            growth = step.tokens.prompt - before.tokens.prompt - before.tokens.output
            if not step.restart and growth > 0 and step.added:
                kind = any(piece[0].startswith(TOOL) for piece in step.added)
                chars[kind] += sum(length for source, _, length in step.added if source != OUTPUT)
                tokens[kind] += growth
        return [
            min(max(length / count, 2.5), 4.5) if length > _CHARS_TO_LEARN_FROM else _USUAL_RATIO
            for length, count in zip(chars, tokens, strict=True)
        ]
