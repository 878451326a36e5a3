"""What `check` says about each arm's client: what it loaded, what it sends, and roughly what the plan will cost."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Protocol

from paircost.plan.loading import LoadedPlan
from paircost.pricing.card import MILLION, PriceCard
from paircost.record.rows import Trial
from paircost.report.blocks import Block, Heading, Paragraph, Table
from paircost.report.figures import NONE, dollars
from paircost.report.sections.project import by_kind, describe_project
from paircost.util.wording import join_truncated, pluralize

REQUESTS, NEW_TOKENS, OUTPUT_TOKENS = 10, 1_500, 400  # of the trial that is priced


class ClientStart(Protocol):
    """One short session of an arm's client against the rehearsal provider."""

    workload: str
    trial: Trial
    fault: str | None
    first_request_tokens: int | None
    card: PriceCard | None


def client_blocks(loaded: LoadedPlan, starts: Sequence[ClientStart]) -> list[Block]:
    if not starts:
        return []
    several = len({start.workload for start in starts}) > 1
    baselines = {start.workload: start for start in starts if start.trial.arm == loaded.plan.baseline}
    rows, lines = [], list[Block]()
    for start in starts:
        label = f"{start.trial.arm}, in {start.workload}" if several else start.trial.arm
        lines.append(Paragraph(f"{label}: {' '.join(_sentences(start))}", "item"))
        if (tokens := start.first_request_tokens) is not None and not start.fault:
            baseline = baselines.get(start.workload)
            before = baseline.first_request_tokens if baseline and baseline is not start else None
            added = NONE if before is None else f"{tokens - before:+,}"
            rows.append([start.trial.arm, *[start.workload] * several, f"{tokens:,}", added, dollars(_usd(start))])
    blocks: list[Block] = [Heading("What each arm loads"), *lines]
    if rows:
        header = ["Arm", *["Workload"] * several, "First request, tokens", "Added to each", "A trial, roughly"]
        blocks.append(Table(header, rows, 1 + several))
        blocks.append(Paragraph(f"{_total(loaded, starts)}{_METHOD}"))
    return blocks


_METHOD = (
    f"That is for trials of {REQUESTS} requests that each add {NEW_TOKENS:,} tokens and get {OUTPUT_TOKENS} back, with "
    "tokens counted as four bytes. Real trials can cost several times as much, and any saving is left out."
)


def _sentences(start: ClientStart) -> Iterator[str]:
    trial = start.trial
    if start.fault:
        yield "failed, as said below."
    else:
        yield f"loaded {by_kind(trial.treatment_uses)}." if trial.treatment_uses else "started."
        if silent := [name for name, uses in trial.treatment_uses.items() if name.startswith("hook:") and not uses]:
            yield f"The {by_kind(silent)} gave no answer in this short session. Is all that it needs installed?"
    if trial.project_loaded or trial.project_left_out:
        yield f"From the project: {describe_project(trial.project_loaded, trial.project_left_out)}"
    if trial.failed_hooks and not start.fault:
        yield f"A hook ended with an error at {join_truncated(trial.failed_hooks)}."
    if trial.denied_tools:
        yield f"Its client denied {join_truncated(trial.denied_tools)}."
    if trial.refused_hosts:
        yield f"The sandbox refused {join_truncated(trial.refused_hosts)}. Does an add-on need an `install`?"


def _total(loaded: LoadedPlan, starts: Sequence[ClientStart]) -> str:
    """Word the price of the whole plan, if every arm has one. A grind does not run each arm on each task."""
    usd = {(start.workload, start.trial.arm): _usd(start) for start in starts if not start.fault}
    tried, arms = dict.fromkeys(start.workload for start in starts), loaded.plan.arms
    if loaded.plan.grind or not all(usd.get((workload, arm)) is not None for workload in tried for arm in arms):
        return ""
    pairs = {name: loaded.pairs(name) + loaded.plan.design.warmup for name in loaded.tasks}
    total = sum(
        (usd[name if name in tried else starts[0].workload, arm] or 0) * pairs[name] for name in pairs for arm in arms
    )
    count, cap = pluralize(sum(pairs.values()), "pair"), loaded.plan.limits.cap_usd
    return (
        f"Rough price: {dollars(total)} for {count}, {'over' if total > cap else 'under'} the cap of {dollars(cap)}. "
    )


def _usd(start: ClientStart) -> Decimal | None:
    if start.card is None or start.first_request_tokens is None:
        return None
    return rough_trial_usd(start.card, start.first_request_tokens, start.trial.cache_ttl or "5m")


def rough_trial_usd(card: PriceCard, first_request_tokens: int, cache_ttl: str) -> Decimal:
    """Price a trial that starts with an empty cache, and then reads all that it has sent before."""
    total, cached, new = Decimal(0), 0, first_request_tokens
    for _request in range(REQUESTS):
        rates = card.for_prompt(cached + new)
        read, write = (
            rates.input if (rate := rates.of(name)) is None else rate
            for name in ("cache_read", f"cache_write_{cache_ttl}")
        )
        total += cached * read + new * write + OUTPUT_TOKENS * rates.output
        cached, new = cached + new, NEW_TOKENS
    return total / MILLION
