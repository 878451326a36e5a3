"""The built-in agent: a model, one shell tool, and any OpenAI-compatible endpoint."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from paircost.agents.base import Agent, ClientLog, Launch, Setting, json_lines

_LOOP = Path(__file__).with_name("shell_loop.py")


class Shell(Agent):
    vendor = "openai"
    accepts = frozenset({"effort", "instructions"})

    def prepare(self, setting: Setting) -> None:
        # A copy in the home needs no part of paircost's own installation to be visible in a sandbox.
        (setting.home / _LOOP.name).write_bytes(_LOOP.read_bytes())

    def launch(self, setting: Setting, prompt: str, session: str | None) -> Launch:
        arm = setting.equipment.arm
        job = {
            "model": arm.model,
            "effort": arm.effort,
            "instructions": setting.equipment.instruction_text,
            "prompt": prompt,
        }
        return Launch([sys.executable, "-I", "-S", str(setting.home / _LOOP.name)], stdin=json.dumps(job))

    def read(self, setting: Setting, outputs: Sequence[Path]) -> ClientLog:
        said = [event.get("content") for event in json_lines(outputs[-1]) if event.get("role") == "assistant"]
        answer = said[-1] if said and isinstance(said[-1], str) else ""
        return ClientLog(answer=answer, sessions=[setting.line.trial_id])
