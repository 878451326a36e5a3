"""The parts of a trial on the page that come from its calls: their cost beside the partner's, the rates, the steps."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import zip_longest
from typing import NamedTuple

from paircost.pricing.book import PriceBook
from paircost.pricing.card import MILLION, NoPriceError
from paircost.record.rows import Call
from paircost.report.blocks import Block, Paragraph, Table
from paircost.report.documents import trial as wording
from paircost.report.figures import NONE, dollars
from paircost.sources.conversation import tool_detail
from paircost.sources.trial_conversations import tool_arguments
from paircost.sources.trial_steps import TrialStep
from paircost.util.printable import printable
from paircost.util.wording import pluralize

TOKEN_CLASSES_EXPLAINED = (
    "Each call sends the whole conversation again. “Cache read” is the part that the provider still held from an "
    "earlier call, at a low rate. “Cache write” is new text that it stores for the next call, for 5 minutes or an "
    "hour, at a higher rate than “new input”, which is not stored. “Output” is what the model wrote and thought."
)
_HINTS = {"cache_read": ": input sent before", "cache_write_5m": ": input stored for 5 minutes"}
_LONGEST_ACTION = 36
_SHORT_TEXT = 160  # characters that are shown without a click
_MOST_PASSAGES = 12  # of a step


class CallCell(NamedTuple):
    """One call in the table of two trials' costs."""

    cost: str
    width: float  # of its bar, in percent
    action: str


class CallByCall(NamedTuple):
    """A trial's calls, beside its partner's if it has one."""

    arms: list[str]
    partner_row: int | None  # to link to
    rows: list[tuple[str, list[CallCell | None]]]
    totals: list[str]


class ShownPassage(NamedTuple):
    """A passage cut to size."""

    label: str
    text: str
    note: str
    folded: bool


class ShownStep(NamedTuple):
    """One step of a trial."""

    title: str
    cost: str
    tokens: str
    passages: list[ShownPassage]


def call_by_call(sides: dict[str, Sequence[TrialStep]], partner_row: int | None, most_rows: int) -> CallByCall:
    """Return the table for each arm's steps. The calls past `most_rows` share one row."""
    dearest = max((step.call.counted_usd for steps in sides.values() for step in steps), default=0) or 1

    def cell(step: TrialStep | None) -> CallCell | None:
        if step is None:
            return None
        return CallCell(wording.cost_text(step.call), float(100 * step.call.counted_usd / dearest), _action(step))

    side_by_side = zip_longest(*(steps[:most_rows] for steps in sides.values()))
    rows = [(str(number), list(map(cell, steps))) for number, steps in enumerate(side_by_side, 1)]
    if any(rests := [steps[most_rows:] for steps in sides.values()]):
        rows.append(("…", [CallCell(_total(rest), 0, f"{len(rest):,} more") if rest else None for rest in rests]))
    return CallByCall(list(sides), partner_row, rows, [_total(steps) for steps in sides.values()])


def _total(steps: Sequence[TrialStep]) -> str:
    least = "at least " * any(not step.call.has_cost for step in steps)
    return least + dollars(sum(step.call.counted_usd for step in steps))


def _action(step: TrialStep) -> str:
    """Return a few words on what a call did."""
    calls = [f"{part.name} {tool_detail(tool_arguments(part))}" for part in step.reply if part.kind == "tool_call"]
    did = ", ".join(map(str.strip, calls)) or "reply" * (bool(step.reply) and step.role != "compaction")
    return printable(": ".join(filter(None, [wording.step_kind(step), did])), _LONGEST_ACTION)


def rate_table(calls: Sequence[Call], prices: PriceBook) -> Iterator[Block]:
    """Yield the tokens of each model and class, with the rate that they were billed at."""
    tokens: Counter[tuple[str, str, Decimal | None]] = Counter()
    for usage in (usage for call in calls for usage in call.counted_usage):
        items: dict[str, Decimal] = {}
        with suppress(NoPriceError):
            items = prices.itemise(usage)
        for name, count in usage.tokens.by_class().items():
            if count:
                tokens[usage.model, name, round(items[name] * MILLION / count, 6) if name in items else None] += count
    models, order = list(dict.fromkeys(model for model, _, _ in tokens)), list(wording.TOKEN_LABELS)
    rows, priced = [], Decimal(0)
    for key in sorted(tokens, key=lambda key: (models.index(key[0]), order.index(key[1]))):
        model, name, rate = key
        usd = None if rate is None else tokens[key] * rate / MILLION
        label = wording.TOKEN_LABELS[name] + _HINTS.get(name, "") + f", {model}" * (len(models) > 1)
        rows.append([label, f"{tokens[key]:,}", NONE if rate is None else _rate(rate), dollars(usd)])
        priced += usd or 0
    if rows and (rest := round(sum((call.counted_usd for call in calls), -priced), 6)):
        rows.append(["fees, or a charge that the reply stated", NONE, NONE, dollars(rest)])
    if rows:
        yield Table([models[0] if len(models) == 1 else "", "Tokens", "Per million", "Cost"], rows)


def _rate(usd: Decimal) -> str:
    return f"${usd:,.2f}" if usd == round(usd, 2) else f"${usd.normalize():f}"


def shown_steps(steps: Sequence[TrialStep], most_steps: int, most_characters: int) -> Iterator[ShownStep | Block]:
    """Yield the first steps and the last, with the characters shared evenly among their passages."""
    numbers = [number for number in range(len(steps)) if number < most_steps - 1 or number == len(steps) - 1]
    passages = {number: list(wording.passages(steps[number])) for number in numbers}
    each = max(_SHORT_TEXT, most_characters // (sum(map(len, passages.values())) or 1))
    for number in numbers:
        if number and number - 1 not in passages:
            yield Paragraph(f"{pluralize(len(steps) - len(numbers), 'step')} left out. “paircost show” has them all.")
        step, texts = steps[number], [_cut(passage, each) for passage in passages[number]]
        if (more := len(texts) - _MOST_PASSAGES) > 1:
            texts[_MOST_PASSAGES // 2 : -_MOST_PASSAGES // 2] = [ShownPassage(f"{more:,} more", "", "", False)]
        title = " · ".join(filter(None, [f"Step {number + 1}", wording.step_kind(step)]))
        yield ShownStep(title, wording.cost_text(step.call), wording.tokens_text(step.call), texts)


def _cut(passage: wording.Passage, most: int) -> ShownPassage:
    text, length = passage.text.strip("\r\n"), len(passage.text) + passage.left_out
    long = len(text) > _SHORT_TEXT or text.count("\n") > 4
    folded = passage.kind in ("tool", "system") or (long and passage.kind not in ("assistant", "tool_call"))
    note = f"{length:,} characters" * ((folded and passage.kind != "tool") or len(text) > most or passage.left_out > 0)
    return ShownPassage(passage.label, text[:most] + " …" * (len(text) > most), note, folded)
