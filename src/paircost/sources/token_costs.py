"""Dollars from token counts, for sources that have no calls to price."""

import re
from dataclasses import dataclass
from datetime import date
from functools import cache

import numpy as np
from numpy.typing import NDArray

from paircost.errors import BadInputError, some
from paircost.pricing.card import MILLION, NoPriceError, PriceCard
from paircost.pricing.library import list_price
from paircost.pricing.tokens import TOKEN_CLASSES
from paircost.sources.codes import Flags, Ints, any_in, decode, encode, group
from paircost.sources.frame import Columns, Finding, filled
from paircost.sources.options import SourceOptions
from paircost.sources.price_file import PriceFile, without_provider
from paircost.tabular.printable import printable

Floats = NDArray[np.float64]

_ASSUMED = "No long-context tier applies, and a cache write of no stated lifetime counts as 5-minute."
_CACHE_CLASSES = TOKEN_CLASSES[2:]
_OTHER_TOKENS = re.compile(r"(?!first_call).*(cached?_.*(read|write|creation|token|input|hit)|token.*cache).*|cached")


@dataclass(frozen=True)
class Usages:
    """What each trial used of each model: `model`, and the token columns that the source has."""

    row: Ints
    columns: Columns


def price_tokens(
    columns: Columns, usages: Usages, options: SourceOptions, file: PriceFile | None, name: str
) -> list[Finding]:
    """Fill `cost_usd` for arms that have no cost at all, and for trials of a model that the price file names."""
    required = options.needs_cost and "cost_usd" not in columns
    cost = columns.setdefault("cost_usd", np.full(len(columns["arm"]), np.nan))
    arm = group(columns["arm"])
    costless = ~any_in(arm, ~np.isnan(cost))
    if not (costless.any() or file):
        return []
    tokens, estimated = _by_class(usages, arm[usages.row], options.input_share)
    counted = tokens.sum(axis=0) > 0
    models, model = encode(_models(columns, usages, options, file))
    stated = np.array([bool(file and file.card(each)) for each in models], dtype=bool)[model]
    if file:
        file.models_seen.update(models[code] for code in np.unique(model[counted]))
    wanted = costless | (np.bincount(usages.row, stated, len(cost)) > 0)
    todo = wanted[usages.row] & counted
    if not todo.any():
        return _nothing_to_price(usages, wanted, name, required)
    _refuse_overlap(usages, name)
    dollars, priced_at, findings = _dollars(tokens, models, np.where(todo, model, -1), file, required)
    dollars[tokens.sum(axis=0) == 0] = 0
    totals = np.bincount(usages.row, dollars, len(cost))
    totals[np.bincount(usages.row, todo, len(cost)) == 0] = np.nan
    kind = "repriced" if (wanted & ~np.isnan(cost)).any() else "priced_from_tokens"
    columns["cost_usd"] = np.where(wanted, totals, cost)
    basis = columns["cost_basis"] = columns.get("cost_basis", filled("", len(cost))).copy()
    basis[wanted & ~np.isnan(totals)] = "tokens"
    basis[usages.row[estimated & ~np.isnan(dollars)]] = "estimate"
    if priced_at:
        findings.append((kind, f"{name}: costs are priced from token counts: {some(priced_at)}. {_ASSUMED}"))
    return findings


def _by_class(usages: Usages, arm: Ints, input_share: float | None) -> tuple[Floats, Flags]:
    """A row for each token class, with NaN where a count is unknown, and which counts are split from a total."""
    unknown = np.full(len(arm), np.nan)
    tokens = np.array([usages.columns.get(name, unknown) for name in TOKEN_CLASSES])
    for counts in tokens[2:]:
        counts[~any_in(arm, ~np.isnan(counts))] = 0  # a class that an arm never reports is one that it does not have
    total = usages.columns.get("total_tokens", unknown)
    estimated = np.isnan(tokens[0] + tokens[1]) & ~np.isnan(total) & (input_share is not None)
    if input_share is not None:
        tokens[:, estimated] = np.outer([input_share, 1 - input_share, 0, 0, 0], total[estimated])
    return tokens, estimated


def _models(columns: Columns, usages: Usages, options: SourceOptions, file: PriceFile | None) -> NDArray[np.object_]:
    """The row's own model, else the one of --model, else the arm's name, else the price file's only model."""
    named = usages.columns.get("model", filled("", len(usages.row)))
    if not (named == "").any():
        return named
    arms, arm = encode(columns["arm"][usages.row])
    if options.model:
        arms = [options.model] * len(arms)
    elif file and len(file.cards) == 1 and not any(file.card(each) or _listed(each) for each in arms):
        arms = [*file.cards] * len(arms)
    return np.where(named == "", decode(arms, arm), named)


@cache
def _listed(model: str) -> PriceCard | None:
    return list_price(without_provider(model), date.today())


def _dollars(
    tokens: Floats, models: list[str], model: Ints, file: PriceFile | None, required: bool
) -> tuple[Floats, list[str], list[Finding]]:
    """The cost of each usage whose `model` is not -1, where each price came from, and what had none."""
    dollars = np.full(len(model), np.nan)
    priced_at, findings = [], []
    for code in np.unique(model[model >= 0]):
        name, own = models[code], model == code
        stated = file.card(name) if file else None
        try:
            dollars[own] = _rates(stated or _listed(name), name, tokens[:, own]) @ tokens[:, own] / MILLION
        except NoPriceError as error:
            advice = f"{printable(str(error), 1000)} Pass that TOML file as --prices."
            advice += "" if stated else " Rows take their model from a `model` column, from --model, or from the arm."
            if required or stated:
                raise BadInputError(advice) from None
            findings.append(("unknown_cost", advice))
        else:
            origin = f"as in {file.path}" if file and stated else f"at the list price of {date.today()}"
            priced_at.append(f"`{printable(name)}` {origin}")
    return dollars, priced_at, findings


def _rates(card: PriceCard | None, model: str, tokens: Floats) -> Floats:
    if card is None:
        raise NoPriceError(model)
    for name, counts in zip(TOKEN_CLASSES, tokens, strict=True):
        if card.of(name) is None and counts.any():
            raise NoPriceError(model, name)
    return np.array([float(card.of(name) or 0) for name in TOKEN_CLASSES])


def _nothing_to_price(usages: Usages, wanted: Flags, name: str, required: bool) -> list[Finding]:
    if (usages.columns.get("total_tokens", 0.0) * wanted[usages.row] > 0).any():
        problem = f"{name} has total tokens only. For an estimate, give the share that is input: --input-share 0.35."
    elif required:
        problem = f"{name} has no `cost_usd`, and pricing needs both `input` and `output` tokens. See --column."
    else:
        return []
    if required:
        raise BadInputError(problem)
    return [("unknown_cost", problem)]


def _refuse_overlap(usages: Usages, name: str) -> None:
    """Some APIs count cached tokens within the input, and pricing both would charge them twice."""
    columns = usages.columns
    advice = f"Give the token classes {', '.join(TOKEN_CLASSES)} so that they do not overlap"
    if others := [
        printable(other) for other in columns if other not in TOKEN_CLASSES and _OTHER_TOKENS.fullmatch(other)
    ]:
        raise BadInputError(f"{name}: cannot tell whether `input` includes {some(others)}. {advice}, or see --column.")
    if {"input", "output", "total_tokens"} <= columns.keys():
        cached = np.nansum([columns["input"] * 0, *(columns[key] for key in _CACHE_CLASSES if key in columns)], axis=0)
        within = (columns["input"] + columns["output"] == columns["total_tokens"]) & (cached <= columns["input"])
        if (within & (cached > 0)).any():
            raise BadInputError(f"{name}: by `total_tokens`, `input` includes the cached tokens. {advice}.")
