"""Any program as an agent."""

from collections.abc import Sequence
from pathlib import Path

from paircost.agents.base import Agent, ClientLog, Launch, Setting

LONGEST_ANSWER_BYTES = 10_000_000


class AnyCommand(Agent):
    accepts = frozenset({"effort"})

    def launch(self, setting: Setting, prompt: str, session: str | None) -> Launch:
        equipment = setting.equipment
        env = {"PAIRCOST_PROMPT": prompt, "PAIRCOST_MODEL": equipment.arm.model or ""}
        optional = {"PAIRCOST_EFFORT": equipment.arm.effort, "PAIRCOST_RESUME": session}
        return Launch(equipment.program, env | {name: value for name, value in optional.items() if value})

    def read(self, setting: Setting, outputs: Sequence[Path]) -> ClientLog:
        with outputs[-1].open("rb") as output:
            output.seek(max(0, outputs[-1].stat().st_size - LONGEST_ANSWER_BYTES))
            return ClientLog(answer=output.read().decode(errors="replace"), sessions=[setting.line.trial_id])
