"""What a Claude Code session was billed beyond the calls in its log.

Compaction, titles and other side calls get no record of their own, and some versions count a reply's output before it
is whole. Newer versions log running totals, which give the difference. Without them it can only be pointed out.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from datetime import date
from functools import lru_cache

from paircost.pricing.book import undated
from paircost.pricing.tokens import Tokens
from paircost.sources.conversation import SUMMARY_TOKENS, Step, Thread
from paircost.sources.sessions.claude_records import ModelTotal, RunningTotal
from paircost.sources.sessions.lines import Reading

_CHARS_PER_OUTPUT_TOKEN = 3.5
_MOST_COMPACTION_PROMPTS = 2.5  # a compaction sends the conversation with a request for a summary, and may try twice
_undated = lru_cache(256)(undated)
_Counts = list[int]  # input, output, cache reads, cache writes, those of them for an hour, and web searches
_Call = tuple[Step, int | None]  # with its reply's characters, if it was counted in mid-stream


class SessionTotals:
    """Collects a session's calls and running totals, and compares them."""

    def __init__(self, reading: Reading, session: str, started: float | None) -> None:
        self.calls: list[_Call] = []
        self._copied_until = 0.0  # in a fork, the time of the last call that it copied
        self._parent = ""
        self.served_by: dict[str, str] = {}
        self.delegations = 0  # subagents that were started, less those whose calls were found
        self.waiting: list[RunningTotal] = []  # for the time at which the session went on
        self._reading, self._session, self._started = reading, session, started or 0
        self._own_ids: set[str] = set()
        self._compactions: list[Step] = []
        self._totals: dict[float | None, list[RunningTotal]] = {}  # by when their count began

    def note_copy(self, step: Step, call: str | None = None, parent: str | None = None) -> None:
        """Note a call that was met before, or that names another session as its own."""
        if call not in self._own_ids:
            self._copied_until, self._parent = max(self._copied_until, step.at or 0), parent or self._parent

    def note_file(self, calls: Iterable[str]) -> None:
        self._own_ids.update(calls)
        self.waiting.clear()

    def note_compaction(self, record_id: str | None, last: Step | None, prompt: int, at: float | None) -> None:
        if last and (mark := hash(record_id or (self._session, at))) not in self._reading.marks:
            self._reading.marks.add(mark)
            tokens = Tokens(cache_read=prompt or last.tokens.prompt, output=SUMMARY_TOKENS)
            self._compactions.append(Step(last.model, tokens, [], at))

    def forget_compactions(self, logged: int) -> None:
        """Drop as many as had their calls logged."""
        del self._compactions[:logged]

    def note_total(self, began: float | None, by_model: dict[str, ModelTotal], at: float | None) -> None:
        self._totals.setdefault(began, []).append(total := RunningTotal(by_model, at))
        if began:  # `stream-json` has too few timestamps to place a call by
            self.waiting.append(total)

    def went_on(self, at: float | None) -> None:
        for total in self.waiting:
            total.until = at or math.inf
        self.waiting.clear()

    def unlogged_threads(self) -> list[Thread]:
        """Return what the totals hold beyond the logged calls, and note what no total covers."""
        if len(self._totals) > 1:
            self._totals.pop(None, None)  # the same run's `stream-json`
        threads: list[Thread] = []
        covered: list[tuple[float, float]] = []
        start = -math.inf
        for began, totals in sorted(self._totals.items()):
            totals.sort(key=lambda total: (total.size, -total.until))
            if began is None:
                totals[:] = self._of_streamed_runs(totals)
            # A fork's count may go on from its parent's, and then only its growth is the fork's own.
            earlier = self._reading.running_totals.setdefault(began or self._session, {})
            inherited = self._parents_total(earlier.get(self._parent, ()))
            if not inherited and (earlier or (began or 0) / 1000 < self._copied_until):
                inherited, start = totals[0], totals[0].until
            elif self._copied_until:
                start = max(start, math.nextafter(self._copied_until, math.inf))
            earlier[self._session] = totals
            start = max(start, (began or 0) / 1000)
            covered.append((start, totals[-1].until))
            surplus: dict[str, _Counts] = {}
            for total in self._last_of_each_day(totals, inherited):
                rest, calls = self._difference(inherited, total, start, surplus)
                threads += self._threads_of(rest, calls, start, total)
                surplus = {name: [min(count, 0) for count in counts] for name, counts in rest.items()}
                inherited, start = total, max(start, total.until)
        self._note_what_lacks(covered)
        return threads

    def _of_streamed_runs(self, totals: list[RunningTotal]) -> list[RunningTotal]:
        """Return the totals of `stream-json`, summed if each run of the session counted afresh."""
        distinct = {total.size: total for total in totals}.values()
        if len(distinct) == 1:
            return totals
        stated = sum(_step("", _counts_of(each, False), None).tokens.prompt for each in totals[-1].by_model.values())
        if sum(step.tokens.prompt for step, _ in self.calls) <= stated:
            return totals
        by_model: dict[str, ModelTotal] = {}
        for total in distinct:
            for model, each in total.by_model.items():
                by_model[model] = by_model[model].plus(each) if model in by_model else each
        return [RunningTotal(by_model, totals[-1].at)]

    def _last_of_each_day(self, totals: list[RunningTotal], inherited: RunningTotal | None) -> Iterable[RunningTotal]:
        """Return the totals that date a resumed session's unlogged calls. `since` parts a day in two."""
        last: dict[tuple[date, bool], RunningTotal] = {}
        for total in totals:
            if not inherited or total.size > inherited.size:
                key = date.fromtimestamp(total.at or 0), (total.at or 0) < self._reading.since
                last.pop(key, None)
                last[key] = total
        return last.values()

    def _parents_total(self, totals: Iterable[RunningTotal]) -> RunningTotal | None:
        """Return the total at which the parent stood idle when this session began."""
        idle = (total for total in totals if (total.at or math.inf) <= self._started < total.until)
        return max(idle, key=lambda total: total.size, default=None)

    def _difference(
        self, inherited: RunningTotal | None, total: RunningTotal, start: float, surplus: dict[str, _Counts]
    ) -> tuple[dict[str, _Counts], list[_Call]]:
        """Return a total's growth less its logged calls, and those. `surplus` is calls that the last total lacked."""
        calls = [(step, chars) for step, chars in self.calls if start <= (step.at or 0) < total.until]
        long_lived = sum(step.tokens.cache_write_1h - step.tokens.cache_write_5m for step, _ in calls) > 0
        rest: dict[str, _Counts] = {}
        for sign, each in ((1, total), (-1, inherited)):
            for model, stated in each.by_model.items() if each else ():
                _add(rest, self._name(model), _counts_of(stated, long_lived), sign)
        models = [self._name(step.model) for step, _ in calls or self.calls[-1:]]
        if not rest.keys() >= set(models):
            # The totals name a model as it was asked for, as on a cloud. Pool them, or its calls would count twice.
            rest, apart = {}, rest
            for counts in apart.values():
                _add(rest, models[0], counts, 1)
        for name, counts in surplus.items():
            _add(rest, name, counts, 1)
        for step, _ in calls:
            name = self._name(step.model)
            _add(rest, name if name in rest else next(iter(rest), name), _counts_in(step), -1)
        return rest, calls

    def _threads_of(
        self, rest: dict[str, _Counts], calls: list[_Call], start: float, total: RunningTotal
    ) -> list[Thread]:
        names = {self._name(step.model): step.model for step, _ in calls or self.calls[-1:]}
        unfinished = {self._name(step.model) for step, chars in calls if chars is not None}
        threads = []
        for name, counts in rest.items():
            compactions = [
                step
                for step in self._compactions
                if self._name(step.model) == name and start <= (step.at or 0) < total.until
            ]
            threads += _split(_step(names.get(name, name), counts, total.at), compactions, name in unfinished)
        return threads

    def _name(self, model: str) -> str:
        return _undated(self.served_by.get(model, model))

    def _note_what_lacks(self, covered: list[tuple[float, float]]) -> None:
        reading = self._reading

        def lacks(step: Step) -> bool:
            at = step.at or 0
            return at >= reading.since and not (covered and any(start <= at < end for start, end in covered))

        reading.lacking_compactions += filter(lacks, self._compactions)
        calls = [call for call in self.calls if lacks(call[0])] if covered or reading.since else self.calls
        reading.sessions_without_totals += bool(calls)
        for step, chars in calls:
            if chars and (uncounted := int(chars / _CHARS_PER_OUTPUT_TOKEN) - step.tokens.output) > step.tokens.output:
                reading.lacking_output[step.model] = reading.lacking_output.get(step.model, 0) + uncounted
        if calls and not covered and not self._copied_until:
            reading.lacking_subagents += max(self.delegations, 0)


def _counts_of(total: ModelTotal, long_lived: bool) -> _Counts:
    written = total.cache_creation_input_tokens or 0
    long = written * long_lived if total.long_lived is None else total.long_lived
    counts = total.input_tokens, total.output_tokens, total.cache_read_input_tokens, written, long
    return [count or 0 for count in (*counts, total.web_search_requests)]


def _counts_in(step: Step) -> _Counts:
    tokens = step.tokens
    written = tokens.cache_write_5m + tokens.cache_write_1h
    return [tokens.input, tokens.output, tokens.cache_read, written, tokens.cache_write_1h, step.web_searches]


def _add(sums: dict[str, _Counts], model: str, counts: _Counts, sign: int) -> None:
    sums[model] = [before + sign * count for before, count in zip(sums.get(model, [0] * 6), counts, strict=True)]


def _step(model: str, counts: _Counts, at: float | None) -> Step:
    fresh, output, read, written, long, searches = (max(count, 0) for count in counts)
    tokens = Tokens(fresh, output, read, written - min(long, written), min(long, written))
    return Step(model, tokens, [], at, web_searches=searches, calls=0)


def _split(rest: Step, compactions: list[Step], has_unfinished_replies: bool) -> list[Thread]:
    """Share a model's unlogged tokens among its compactions, its undercounted replies, and side calls."""
    threads, left = [], rest.tokens.by_class()
    most = _MOST_COMPACTION_PROMPTS * sum(step.tokens.prompt for step in compactions)
    for step in compactions if rest.tokens.prompt else ():
        share = _MOST_COMPACTION_PROMPTS * step.tokens.prompt / max(most, rest.tokens.prompt)
        taken = {name: min(math.ceil(count * share), left[name]) for name, count in rest.tokens.by_class().items()}
        left = {name: count - taken[name] for name, count in left.items()}
        threads.append(Thread([replace(step, tokens=Tokens(**taken))], "compaction"))
    if has_unfinished_replies and left["output"]:
        threads.append(Thread([replace(rest, tokens=Tokens(output=left.pop("output")), web_searches=0)]))
    if any(left.values()) or rest.web_searches:
        threads.append(Thread([replace(rest, tokens=Tokens(**left))], "side", "side calls, from totals"))
    return threads
