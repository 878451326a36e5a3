"""The recording of a results folder or a bundle, as a frame."""

from pathlib import Path
from typing import Any

from paircost.plan.schema import Plan
from paircost.plan.toml_file import validated
from paircost.record.recording import RecordedTrial, Recording
from paircost.record.rows import COST_UNKNOWN
from paircost.sources.frame import COST_COLUMNS, GATE_PREFIX, TOKEN_COLUMNS, TrialFrame, columns_of, feature_column
from paircost.sources.price_file import PriceFile
from paircost.sources.reprice import at_one_price_list

_ALWAYS = ("workload", "task", "pair", "attempt", "arm", "position", "role", "valid", "success", "cost_usd")


def frame_of(recording: Recording, path: Path, prices: PriceFile | None = None) -> TrialFrame:
    recording, book, findings = at_one_price_list(recording, prices)
    plan = validated(Plan, recording.starts[-1].lock["plan"], path)
    places = {name: place for place, name in enumerate(plan.workloads)}

    def order(recorded: RecordedTrial) -> tuple[int, str, int, int, int]:
        attempt = recorded.attempt
        place = places.get(attempt.workload, len(places))  # an amendment may have removed the workload
        return place, attempt.workload, attempt.pair, attempt.number, recorded.trial.position

    rows = [_row(recorded) for recorded in sorted(recording.trials, key=order)]
    gates = [GATE_PREFIX + gate.name for workload in plan.workloads.values() for gate in workload.gates]
    columns = columns_of(rows, first=[*_ALWAYS, *gates])
    return TrialFrame(columns, plan.name, recording.rehearsal, findings, plan, recording, book)


def _row(recorded: RecordedTrial) -> dict[str, Any]:
    attempt, trial, draft = recorded.attempt, recorded.trial, recorded.draft
    # In a grind, the verdict is the one on the current tree. A merge conflict says nothing about the draft.
    score = draft.score if draft and draft.outcome != "conflict" else recorded.score
    gates = score.gates if score else []
    return {
        "workload": attempt.workload,
        "task": attempt.task,
        "pair": attempt.pair,
        "attempt": attempt.number,
        "role": attempt.role,
        "repeat": attempt.repeat,
        "valid": attempt.invalid_reason is None,
        "invalid_reason": attempt.invalid_reason,
        "trial": trial.id,
        "success": score.success if score else None,
        **{
            name: getattr(trial, name)
            for name in ("arm", "position", *COST_COLUMNS, "cost_basis", "model", "ending", "turns", "duration_s")
        },
        **_tokens(recorded),
        **{GATE_PREFIX + gate.name: gate.passed for gate in gates},
        "distance": score.distance if score else None,
        "claimed": trial.claimed,
        "claimed_distance": trial.claimed_distance,
        "crashed": None if trial.ending == "stopped" else int(trial.exit_code != 0),
        **({"handed_draft": int(attempt.handed_draft)} if attempt.base_commit else {}),
        **{feature_column(name): value for name, value in attempt.features.items()},
    }


def _tokens(recorded: RecordedTrial) -> dict[str, int | None]:
    if any(call.state in COST_UNKNOWN for call in recorded.costed_calls):
        return dict.fromkeys(TOKEN_COLUMNS)
    tokens = recorded.tokens
    return {**tokens.by_class(), "total_tokens": tokens.prompt + tokens.output}
