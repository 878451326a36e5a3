"""A lock as a pre-registration that people can read."""

from collections.abc import Iterator
from typing import Any

from paircost.errors import BadInputError
from paircost.plan.amendments import show_value
from paircost.plan.loading import LoadedPlan
from paircost.plan.lock import Amendment, Lock, write_lock
from paircost.plan.schema import Plan
from paircost.pricing.tokens import TOKEN_CLASSES
from paircost.report.blocks import Block, Heading, Paragraph, Table
from paircost.report.figures import NONE
from paircost.report.render.markdown import blocks_to_markdown
from paircost.report.sections.method import describe_analysis, what_counts_against, what_voids_a_pair
from paircost.util import own_files
from paircost.util.wording import pluralize

BEFORE_HASH = "with the hash "  # part of the stored format: `verify --registered` finds the hash by it
_COST_BASES = {
    "meter": "the tokens that the meter read from each reply, at the prices below",
    "client": "the client's own total, or the meter's figure where the client was stopped before it gave one",
    "ledger": "the sum of the gateway's own calls for the trial, hidden ones included, each at its own model's price",
}
_DOCUMENT = own_files.Kind(
    "a pre-registration",
    rb"# Pre-registration: .*\nThe result goes in a separate file: result.md, in the results folder\.\s*",
    "<!-- {} -->",
    often_edited=True,
)


def register(loaded: LoadedPlan, lock: Lock) -> None:
    """Write the lock and its pre-registration beside the plan. A document that the user edited is only added to."""
    path = loaded.registration_path
    author = own_files.author_of(path, _DOCUMENT)
    written = path.read_text(encoding="utf-8", errors="replace") if author in ("user", "unproved") else ""
    is_of_this_lock = any(each in written for each in lock.lineage)
    if author == "user" and not is_of_this_lock and not lock.amendments:
        raise BadInputError(f"{path} holds text that paircost did not write, so nothing was locked. Move it away.")
    write_lock(lock, loaded.lock_path)
    if author != "user" and not is_of_this_lock:
        own_files.write(path, blocks_to_markdown(_blocks(loaded, lock)), _DOCUMENT)
    elif lock.amendments:
        added = [*_amendment(len(lock.amendments), lock.amendments[-1]), Paragraph(f"The hash is now {lock.hash}.")]
        with path.open("a", encoding="utf-8") as document:
            document.write(f"\n\n{blocks_to_markdown(added)}")


def _amendment(number: int, amendment: Amendment) -> Iterator[Block]:
    when = f"{amendment.at:%Y-%m-%d %H:%M} UTC, with {pluralize(amendment.pairs_before, 'measured pair')} on record"
    yield from _section(f"Amendment {number}", f"{when}. Reason: {amendment.reason}")
    yield from (Paragraph(change, "item") for change in amendment.changes)


def _blocks(loaded: LoadedPlan, lock: Lock) -> Iterator[Block]:
    plan = lock.plan
    yield Heading(f"Pre-registration: {plan.name}", 1)
    when = f"{lock.locked_at:%Y-%m-%d %H:%M} UTC"
    yield Paragraph(f"Locked {when}, in {loaded.lock_path.name}, {BEFORE_HASH}{lock.hash}.")
    yield from _section("Question", " ".join(plan.question.split()) or f"Does any arm cost less than {plan.baseline}?")
    yield from _section("Freeze", *_freeze(lock), items=True)
    yield from _arms(lock)
    yield from _pairs(loaded)
    yield from _section("Command", f"paircost run {loaded.path.name}")
    yield from _section("Rules", *_rules(plan), items=True)
    bases = (f"{name}: {_COST_BASES[arm.cost_basis]}." for name, arm in plan.arms.items())
    yield from _section("Cost basis", *bases, items=True)
    yield from _prices(lock)
    yield from _section("Analysis", *describe_analysis(plan.design, len(plan.arms)))
    yield from _section("What would count against the treatment", what_counts_against(plan.design))
    for number, amendment in enumerate(lock.amendments, 1):
        yield from _amendment(number, amendment)
    yield from _section("Result", "The result goes in a separate file: result.md, in the results folder.")


def _section(title: str, *texts: str, items: bool = False) -> list[Block]:
    return [Heading(title), *(Paragraph(text, "item" if items else "plain") for text in texts)]


def _freeze(lock: Lock) -> Iterator[str]:
    if freeze := lock.plan.freeze:
        yield f"The probe {show_value(freeze.probe)} runs before and after every pair. A change voids the pair."
        if freeze.commit:
            but = f", unless it differs only in {', '.join(freeze.ignore)}" if freeze.ignore else ""
            yield f"The deployed commit is {freeze.commit}. Any other stops the run{but}."
    for arm, version in lock.clients.items():
        if arm in lock.plan.arms:
            yield f"The client of {arm} is {lock.plan.arms[arm].agent} {version}."
        else:
            yield f"The proxy of {arm.removesuffix('.proxy')} is version {version}."
    yield f"The lock holds the prompts, the gates, and {pluralize(len(lock.files), 'digest')} of files and folders."


def _arms(lock: Lock) -> Iterator[Block]:
    names = lock.plan.arm_order
    settings: list[dict[str, Any]] = [
        lock.plan.arms[name].model_dump(exclude_defaults=True)
        | {"cost": lock.plan.arms[name].cost_basis, "client version": lock.clients.get(name)}
        for name in names
    ]
    rows = {key: [arm.get(key) for arm in settings] for arm in settings for key in arm}
    same = {key: values[0] for key, values in rows.items() if all(value == values[0] for value in values)}
    differing = [[key, *map(_in_full, values)] for key, values in rows.items() if key not in same]
    shared = [f"{key} = {_in_full(value)}" for key, value in same.items() if value]
    yield Heading("Arms")
    yield Paragraph(f"The baseline is {lock.plan.baseline}. The same in every arm: {', '.join(shared) or 'nothing'}.")
    if differing:
        yield Paragraph("Every difference between the arms:")
        yield Table(["Setting", *names], differing, len(names) + 1)
    else:
        yield Paragraph("The arms do not differ, so this measures noise.")


def _in_full(value: object) -> str:
    return value if isinstance(value, str) else show_value(value, shortened=False)


def _pairs(loaded: LoadedPlan) -> Iterator[Block]:
    design = loaded.plan.design
    rows = []
    for name, workload in loaded.plan.workloads.items():
        gates = ", then ".join(gate.name for gate in workload.gates)
        rows.append([name, gates, str(len(loaded.tasks[name])), str(loaded.pairs(name)), str(design.warmup)])
    measured = "Measured pairs" if design.stopping == "fixed" else "Measured pairs, at most"
    yield Heading("Pairs")
    yield Table(["Workload", "Gates", "Tasks", measured, "Warm-ups"], rows, 2)
    yield Paragraph(
        f"The trials of a pair run back to back, {design.concurrency} of the pairs at once. Pair k starts at arm k mod "
        f"{len(loaded.plan.arms)} of {', '.join(loaded.plan.arm_order)}, counted from 0. Warm-ups are recorded and "
        f"left out. No pair is added after the data without an amendment."
    )


def _rules(plan: Plan) -> Iterator[str]:
    limits, design = plan.limits, plan.design
    trial_cap = f" A trial ends at ${limits.trial_cap_usd}." if limits.trial_cap_usd else ""
    yield f"The cap is ${limits.cap_usd}, warm-ups, smoke runs and invalid attempts included.{trial_cap}"
    yield f"Each trial has a fresh fixture, home and environment, and {limits.trial_timeout_s:g} seconds."
    hosts = "".join(f", {host}" for host in design.allow_hosts)
    sandboxed = f"Agents run in a sandbox, and reach the meter{hosts} and no other host."
    yield "Agents run with no sandbox." if design.sandbox == "none" else sandboxed
    yield "The last gate decides success, from disk. A failure, crash or time-out counts, with its cost."
    yield (
        f"{what_voids_a_pair(design)} It is kept, and runs again whole up to {pluralize(limits.reruns, 'time')}. "
        "A verdict that such attempts could turn is withheld."
    )
    for name, arm in plan.arms.items():
        if arm.setup:
            refused = f" These are refused: {', '.join(arm.refuse_tenants)}." if arm.refuse_tenants else ""
            yield f"{name} has one disposable tenant for each workload, preflighted.{refused}"
    if design.require_lock != "written":
        yield f"The run starts only once this lock is {design.require_lock}."


def _prices(lock: Lock) -> Iterator[Block]:
    rows = [
        [model, *(NONE if (rate := card.of(name)) is None else f"{rate:f}" for name in TOKEN_CLASSES)]
        for model, card in lock.prices.items()
    ]
    yield Paragraph(
        "USD per million tokens; the lock has any tiers and fees. A model that is not named here takes its list price "
        f"of {lock.locked_at:%Y-%m-%d}. On a subscription, the dollars are list-price equivalent."
    )
    yield Table(["Model", *(name.replace("_", " ").capitalize() for name in TOKEN_CLASSES)], rows)
