"""What `publish` says of a bundle that it wrote, and `verify` of one that passes."""

from collections.abc import Iterator
from decimal import Decimal

from paircost.evidence.costs import price_books, priced_part
from paircost.evidence.documents import CANNOT_PROVE
from paircost.evidence.verify import Verified, other_build_note
from paircost.plan.public_lock import is_withheld
from paircost.record.rows import Attempt, Call, LatePrice, Trial
from paircost.report.blocks import Block, Heading, Paragraph
from paircost.report.figures import dollars
from paircost.report.model import REHEARSAL_MARK
from paircost.report.sections.decisions import headlines
from paircost.sources.bundle.layout import REPORT_JSON
from paircost.sources.bundle.read import Bundle
from paircost.util.wording import join_truncated, pluralize

_MOST_FINDINGS_SHOWN = 10


def published_blocks(bundle: Bundle) -> list[Block]:
    pools = bundle.lock.tasks.values()
    columns = dict.fromkeys(name for rows in pools for name, value in rows[0].items() if not is_withheld(value))
    public = "the question, amendments' reasons, and the names of arms, models, treatments, workloads and gates"
    public += f", with the pool's columns {join_truncated(columns, 20)}" * bool(columns)
    if bundle.manifest.plan_text:
        public = "the whole plan, with its prompts, commands, hosts, paths and pool columns"
    return [
        *[REHEARSAL_MARK] * bundle.manifest.rehearsal,
        Paragraph(f"Wrote {bundle.folder.path}, with {pluralize(len(bundle.rows(Trial)), 'trial')}.", "strong"),
        *_gaps(bundle),
        Paragraph(f"Plan {bundle.lock.hash}"),
        Paragraph(f"Of your own words, it holds {public}."),
    ]


def verified_blocks(verified: Verified) -> list[Block]:
    bundle = verified.bundle
    mark = [REHEARSAL_MARK] * bundle.manifest.rehearsal
    against = verified.report.against_treatment
    rest = len(against) - _MOST_FINDINGS_SHOWN
    calls, trials, attempts = (
        pluralize(len(bundle.rows(kind)), kind.__name__.lower()) for kind in (Call, Trial, Attempt)
    )
    checked = f"{calls} priced again, {trials} summed, {attempts} held to the plan, and the figures recomputed."
    return [
        Heading(bundle.lock.plan.name, 1),
        *mark,
        Paragraph(f"Verified: {checked}", "strong"),
        *_gaps(bundle),
        *headlines(verified.report.analysis, verified.report.decisions),
        *(Paragraph(f"Against the treatment: {each.message}", "item") for each in against[:_MOST_FINDINGS_SHOWN]),
        *[Paragraph(f"And {rest:,} more against the treatment.", "item")] * (rest > 0),
        *_unconfirmed(verified),
        Heading("The plan"),
        *_lineage(bundle, verified.registered),
        Heading("What this cannot prove"),
        *(Paragraph(limit, "item") for limit in (*_unverifiable_costs(bundle), *CANNOT_PROVE)),
        *mark,
    ]


def _unconfirmed(verified: Verified) -> Iterator[Block]:
    if parts := [f"the wording and cliffs of {name}" if name == REPORT_JSON else name for name in verified.unconfirmed]:
        yield Paragraph(f"NOT CHECKED against the rows: {'; '.join(parts)}.", "strong")
        yield Paragraph(
            f"{other_build_note(verified.bundle)} This one writes them differently. No checksum shows an edit, but the "
            "author could have changed those too. Read `paircost report` of the bundle in their place."
        )


def _gaps(bundle: Bundle) -> Iterator[Block]:
    if missing := bundle.manifest.missing_pairs:
        pairs = join_truncated(f"{name} pair {number}" for name, numbers in missing.items() for number in numbers)
        yield Paragraph(f"INCOMPLETE, as the bundle says: it lacks {pairs}.", "strong")


def _lineage(bundle: Bundle, registered: str | None) -> Iterator[Block]:
    lineage = bundle.lock.lineage
    for number, lock_hash in enumerate(lineage):
        if number:
            yield Paragraph(f"Amendment {number}: {bundle.lock.amendments[number - 1].reason}")
            yield from (Paragraph(change, "item") for change in bundle.changes[number - 1] or ["withheld text"])
        yield Paragraph(f"{'Amended to' if number else 'Hash'} {lock_hash}")
    if registered is None:
        text = "Not compared with a pre-registration, so the plan may have been swapped. Give one with --registered."
    elif later := len(lineage) - 1 - lineage.index(registered):
        text = f"The registered hash is an earlier one. It does not cover the last {pluralize(later, 'amendment')}."
    else:
        text = "That is the registered hash."
    yield Paragraph(text, "strong")


def _unverifiable_costs(bundle: Bundle) -> Iterator[str]:
    if by_client := [trial for trial in bundle.rows(Trial) if trial.cost_basis == "client"]:
        stated = sum((trial.cost_usd or 0 for trial in by_client), Decimal(0))
        metered = sum((trial.meter_cost_usd or 0 for trial in by_client), Decimal(0))
        yield (
            f"The cost of {pluralize(len(by_client), 'trial')}, which is the client's own total: {dollars(stated)}, "
            f"where the meter has {dollars(metered)}."
        )
    if by_provider := [call for call in bundle.rows(Call) if call.provider_cost_usd is not None]:
        book = price_books(bundle)[bundle.lock.hash]
        stated = sum((call.cost_usd for call in by_provider), Decimal(0))
        listed = sum((priced_part(call.usage, book) for call in by_provider), Decimal(0))
        yield (
            f"The cost of {pluralize(len(by_provider), 'call')}, which the provider is said to have stated: "
            f"{dollars(stated)}, where the locked prices give {dollars(listed)}."
        )
    if late := [row.model for row in bundle.rows(LatePrice)]:
        yield f"The list price of {join_truncated(late)}, which was fixed at first use and is not under the hash."
