"""The built-in agent: a model, one shell tool, and any OpenAI-compatible endpoint."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from paircost.agents.base import Agent, ClientLog, Launch, LaunchContext, json_lines
from paircost.meter.routes import maker_of
from paircost.plan.schema import Arm

DEFAULT_OUTPUT_LIMIT = 16_384  # tokens; without one, each call reserves the most that the model could write
_LOOP = Path(__file__).with_name("shell_loop.py")


class Shell(Agent):
    """Runs `shell_loop.py` in the trial."""

    vendor = "openai"
    accepts = frozenset({"effort", "instructions", "max_output_tokens"})

    def prepare(self, context: LaunchContext) -> None:
        # A copy in the home needs no part of paircost's own installation to be visible in a sandbox.
        (context.home / _LOOP.name).write_bytes(_LOOP.read_bytes())

    def launch(self, context: LaunchContext, prompt: str, session_id: str | None) -> Launch:
        arm = context.resolved.arm
        job = {
            "model": arm.model,
            "effort": arm.effort,
            "limit": _output_limit(arm),
            "instructions": context.resolved.instruction_text,
            "prompt": prompt,
        }
        return Launch([sys.executable, "-I", "-S", str(context.home / _LOOP.name)], stdin=json.dumps(job))

    def read(self, context: LaunchContext, outputs: Sequence[Path]) -> ClientLog:
        said = [event.get("content") for event in json_lines(outputs[-1]) if event.get("role") == "assistant"]
        answer = said[-1] if said and isinstance(said[-1], str) else ""
        return ClientLog(answer=answer, sessions=[context.session.trial_id])


def _output_limit(arm: Arm) -> dict[str, int]:
    """Return the request's field. OpenAI's reasoning models refuse the older name, and some servers know no other."""
    limit = DEFAULT_OUTPUT_LIMIT if arm.max_output_tokens is None else arm.max_output_tokens
    return {"max_completion_tokens" if maker_of(arm.model) == "openai" else "max_tokens": limit} if limit else {}
