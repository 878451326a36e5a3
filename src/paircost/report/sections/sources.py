"""Which sources of cost, such as a tool's results or subagents, made one arm cheaper. It needs transcripts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from math import ceil
from typing import TypedDict

from paircost.analysis.spend.attribution import Attribution, attribute
from paircost.analysis.spend.rates import RateBook
from paircost.errors import BadInputError
from paircost.record.folder import ResultsFolder
from paircost.report.blocks import Block, Heading, Paragraph, Table
from paircost.report.figures import dollars, signed_dollars
from paircost.report.model import Report
from paircost.report.source_labels import source_label
from paircost.sources.conversation import OPENING, OTHER, OUTPUT, PROMPTS
from paircost.sources.tallies import RecordSummary
from paircost.sources.trial_conversations import conversation_of, locked_cards
from paircost.util.wording import pluralize

# Past either limit, pairs are sampled, so that a large record's report stays quick.
MOST_TRIALS_READ = 400
MOST_BYTES_READ = 20_000_000
_LEAST_PAIRS = 10
_MOST_ROWS = 6
_WORTH_NAMING = 0.1  # of the largest difference


class SourceMeans(TypedDict):
    """What one source cost in the mean trial of each arm."""

    source: str
    baseline: float
    arm: float
    difference: float


def add_sources(report: Report, run: RecordSummary) -> None:
    rows = report.data["by_source"] = []
    baseline, folder = report.analysis.baseline, run.folder
    if folder is None or baseline not in run.tally.arms:
        return
    first = run.tally.arms[baseline].priced
    partners = dict(zip(first.attempts, first.trials, strict=True))
    others = [(arm, tally.priced) for arm, tally in run.arms if arm != baseline]
    book, known = RateBook(locked_cards(run.starts)), dict[str, Attribution]()
    for arm, priced in others:
        own = zip(priced.attempts, priced.trials, strict=True)
        pairs = [(partners[attempt], trial) for attempt, trial in own if attempt in partners]
        sample = _sample(pairs, folder, 1 / len(others))
        try:
            for recorded in run.read_again({trial for pair in sample for trial in pair} - known.keys()):
                conversation = conversation_of(recorded, folder, run.starts, recorded.trial.cost_usd or Decimal(0))
                known[recorded.trial.id] = attribute(conversation, book)
        except BadInputError as error:  # the verdict does not rest on transcripts
            report.sections.append(Paragraph(f"{arm}'s cost is not split by source: {error}", quotes_the_run=True))
            continue
        if any(map(_is_itemised, (known[trial] for pair in sample for trial in pair))):
            means = _means([(known[one], known[other]) for one, other in sample])
            rows.append({"arm": arm, "baseline": baseline, "pairs": len(sample), "sources": means})
            report.sections += _section(baseline, arm, means, len(sample), len(pairs))


def _sample(pairs: Sequence[tuple[str, str]], folder: ResultsFolder, share: float) -> list[tuple[str, str]]:
    """Return the pairs to read: those with both transcripts, evenly spaced if they pass a share of the limits."""
    sizes = {}
    for pair in pairs[:: ceil(len(pairs) / max(_LEAST_PAIRS, share * MOST_TRIALS_READ / 2)) or 1]:
        with suppress(OSError):
            sizes[pair] = sum(folder.trial(trial).transcript.stat().st_size for trial in pair)
    spacing = min(ceil(sum(sizes.values()) / (share * MOST_BYTES_READ)), len(sizes) // _LEAST_PAIRS)
    return list(sizes)[:: spacing or 1]


def _is_itemised(trial: Attribution) -> bool:
    """Return whether a trial's transcript says more than its token counts do."""
    return any(source not in (OPENING, OUTPUT, OTHER, PROMPTS) for source, _ in trial.parts)


def _means(pairs: Sequence[tuple[Attribution, Attribution]]) -> list[SourceMeans]:
    """Return each source's means, the largest difference first."""
    sums = Counter[str](), Counter[str]()
    for pair in pairs:
        for total, trial in zip(sums, pair, strict=True):
            total.update(trial.by_source())
    means = [
        _row(name, sums[0][name] / len(pairs), sums[1][name] / len(pairs)) for name in sorted({*sums[0], *sums[1]})
    ]
    return sorted(means, key=lambda row: (-round(abs(row["difference"]), 8), -row["baseline"]))


def _row(source: str, baseline: float, arm: float) -> SourceMeans:
    return {"source": source, "baseline": baseline, "arm": arm, "difference": arm - baseline}


def _section(baseline: str, arm: str, means: list[SourceMeans], read: int, pairs: int) -> Iterator[Block]:
    named = [(source_label(row["source"]), row) for row in means]
    if len(named) > _MOST_ROWS + 1:
        rest = means[_MOST_ROWS:]
        sums = sum(row["baseline"] for row in rest), sum(row["arm"] for row in rest)
        named[_MOST_ROWS:] = [(f"{len(rest)} more", _row("", *sums))]
    cells = [
        [name, dollars(row["baseline"]), dollars(row["arm"]), signed_dollars(row["difference"])] for name, row in named
    ]
    scope = pluralize(pairs, "pair") if read == pairs else f"a sample of {read:,} of the {pairs:,} pairs"
    yield Heading(f"What made the difference: {arm}", id="sources", arm=arm)
    yield Paragraph(_summary(arm, means), "strong")
    yield Table(["Mean of a trial", baseline, arm, "Difference"], cells)
    yield Paragraph(
        f"From the transcripts of {scope}. Each piece of context is charged for every call that carried it, so fewer "
        "calls lower every row. The split is an estimate, and has no interval."
    )


def _summary(arm: str, means: list[SourceMeans]) -> str:
    least = max(_WORTH_NAMING * abs(means[0]["difference"]), 1e-8) if means else 0
    clauses = []
    for word, sign in (("less", -1), ("more", 1)):
        rows = [row for row in means if sign * row["difference"] >= least][:2]
        names = [f"“{source_label(row['source'])}” ({signed_dollars(row['difference'])})" for row in rows]
        clauses += [f"{word} on {' and '.join(names)}"] * bool(names)
    return f"A trial of {arm} spent {', and '.join(clauses) or 'the same on each source'}."
