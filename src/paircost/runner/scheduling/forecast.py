"""What a pair is likely to cost, from the most similar rows of earlier results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path

import numpy as np

from paircost.errors import BadInputError
from paircost.plan.loading import LoadedPlan
from paircost.pricing.book import CLAUDE_ALIASES, PriceBook, undated
from paircost.pricing.tokens import TOKEN_CLASSES
from paircost.sources.frame import ONLY_WORKLOAD, TrialFrame, counted, filled
from paircost.sources.load import load_sources
from paircost.sources.options import SourceOptions
from paircost.util.codes import Flags


@dataclass(frozen=True)
class PriorCost:
    """The expected cost of one trial, and where that figure comes from."""

    usd: Decimal
    basis: str


@dataclass(frozen=True)
class Forecast:
    """The expected cost of each arm in one workload, or None where the prior says nothing."""

    arms: Mapping[str, PriorCost | None]

    @property
    def usd_per_pair(self) -> Decimal | None:
        return self.least_usd_per_pair if all(self.arms.values()) else None

    @property
    def least_usd_per_pair(self) -> Decimal:
        return sum((estimate.usd for estimate in self.arms.values() if estimate), Decimal(0))

    def describe(self, workload: str, pairs: int) -> str:
        if not any(self.arms.values()):
            return f"Forecast: {workload} has no prior, so its first pair will supply one."
        trials = "; ".join(
            f"{arm} ${estimate.usd:.4f}, {estimate.basis}" if estimate else f"{arm} has no prior"
            for arm, estimate in self.arms.items()
        )
        return f"Forecast: {workload} ${self.least_usd_per_pair * pairs:.2f} for {pairs} pairs. A trial: {trials}."


def load_prior(paths: Sequence[Path], options: SourceOptions) -> TrialFrame | None:
    if not paths:
        return None
    frame = load_sources(
        [Path(part) for path in paths for part in ([path] if path.exists() else str(path).split(","))],
        replace(options, needs_two_arms=False),
    )
    if frame.rehearsal:
        raise BadInputError("--prior-from: a rehearsal's costs are made up, so it cannot be a prior.")
    return frame


def forecast(loaded: LoadedPlan, workload: str, prior: TrialFrame | None, prices: PriceBook) -> Forecast:
    if prior is None:
        return Forecast(dict.fromkeys(loaded.plan.arms))
    rows, arms = _rows_like(loaded, workload, prior), loaded.plan.arms
    return Forecast({name: _estimate(name, arm.model, prior, rows, prices) for name, arm in arms.items()})


def _rows_like(loaded: LoadedPlan, workload: str, prior: TrialFrame) -> Flags:
    """Select rows of the same workload, else of the same tasks, else all rows of a table that names no workloads."""
    columns = prior.columns
    usable = counted(columns) if counted(columns).any() else columns["valid"] & (columns["role"] == "warmup")
    task_ids = {task.id for task in loaded.tasks[workload]}
    same_tasks = np.fromiter((task in task_ids for task in columns["task"]), bool, len(prior))
    for like in (columns["workload"] == workload, same_tasks):
        if (rows := usable & like).any():
            break
    else:
        rows = usable & (columns["workload"] == ONLY_WORKLOAD)
    return np.asarray(rows, dtype=bool)


def _estimate(arm: str, model: str | None, prior: TrialFrame, rows: Flags, prices: PriceBook) -> PriorCost | None:
    columns = prior.columns
    models = columns.get("model", filled("", len(prior)))
    same_arm = columns["arm"] == arm
    same_name = [name for name in set(models[rows]) if model and undated(name) == undated(model)]
    same_model = np.isin(models, same_name) | (columns["arm"] == model)
    costed = rows & ~np.isnan(columns["cost_usd"])
    for chosen, basis in (
        (same_model & same_arm, f"measured on {model}"),
        (same_model, f"measured on {model} in another arm"),
        (same_arm & (models == ""), "measured in the arm of that name, whose model the prior does not state"),
    ):
        if (costed & chosen).any():
            return PriorCost(Decimal(f"{columns['cost_usd'][costed & chosen].mean():.9f}"), basis)
    classes = [name for name in TOKEN_CLASSES if name in columns]
    if model is None or undated(model) in CLAUDE_ALIASES or not {"input", "output"} <= set(classes):
        return None
    counted_tokens = rows & ~np.isnan(columns["input"] + columns["output"])
    chosen = counted_tokens & same_arm if (counted_tokens & same_arm).any() else counted_tokens
    if not chosen.any():
        return None
    # At the base rates, since a trial's totals do not show which of its calls were long.
    card = prices.card(model)
    rates = {name: card.dearest_input() if (rate := card.of(name)) is None else rate for name in classes}
    usd = sum(float(rates[name]) * np.nansum(columns[name][chosen]) for name in classes) / chosen.sum() / 1e6
    source = ", ".join(sorted(filter(None, set(models[chosen])))) or "another model"
    return PriorCost(Decimal(f"{usd:.9f}"), f"from the tokens of {source} at the prices of {model}")
