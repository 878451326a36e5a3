"""What each harness's reader gives, and how that becomes columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from paircost.pricing.tokens import TOKEN_CLASSES, Tokens
from paircost.sources.frame import Columns, Finding, columns_of
from paircost.sources.notes import by_arm
from paircost.sources.token_costs import Usages


@dataclass(slots=True)
class ForeignTrial:
    workload: str
    task: str
    arm: str
    settings: dict[str, Any]  # what tells two arms of one name apart
    repeat: int
    id: str | None
    score: float | None  # 1 is full marks
    cost_usd: float | None
    tokens: dict[str, Tokens]  # for each model; empty when unknown
    duration_s: float | None
    turns: int | None = None
    error: str | None = None
    invalid_reason: str | None = None


@dataclass
class ForeignResults:
    name: str
    trials: list[ForeignTrial]
    findings: list[Finding] = field(default_factory=list)
    pricing_caveat: str | None = None  # what is lost when these token counts are priced


def whole_cost(parts: Sequence[float | None]) -> float | None:
    """Unknown unless every part is known."""
    known = [usd for usd in parts if usd is not None]
    return sum(known) if known and len(known) == len(parts) else None


def foreign_columns(results: ForeignResults) -> tuple[Columns, Usages, list[Finding]]:
    trials = results.trials
    columns = columns_of([_row(trial) for trial in trials])
    used = [(row, model, tokens) for row, trial in enumerate(trials) for model, tokens in trial.tokens.items()]
    usages = Usages(
        np.array([row for row, _, _ in used], dtype=np.int64),
        columns_of([{"model": model, **tokens.by_class()} for _, model, tokens in used], first=TOKEN_CLASSES),
    )
    partial = np.array([0 < (trial.score or 0) < 1 for trial in trials])
    effect = "A row that the harness did not score is unscored, not failed."
    findings = [
        *results.findings,
        *by_arm("harness_errors", columns, columns["ending"] != "", "that ended in an error", effect),
        *by_arm("partial_scores", columns, partial, "with partial credit", "Only a full score is a success."),
    ]
    return columns, usages, findings


def _row(trial: ForeignTrial) -> dict[str, Any]:
    tokens = sum(trial.tokens.values(), Tokens())
    return {
        **{name: getattr(trial, name) for name in ("workload", "task", "arm", "repeat", "cost_usd", "duration_s")},
        "role": "measured",
        "valid": trial.invalid_reason is None,
        "invalid_reason": trial.invalid_reason,
        "trial": trial.id,
        "success": None if trial.score is None else trial.score >= 1,
        "ending": trial.error,
        "turns": trial.turns,
        **({**tokens.by_class(), "total_tokens": tokens.prompt + tokens.output} if trial.tokens else {}),
    }
