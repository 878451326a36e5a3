"""Proof, from a client's start-up event and its requests, that a trial ran in the arm that it was meant to."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from paircost.agents import AGENTS
from paircost.agents.base import ClientLog, ResolvedArm, declared_treatments
from paircost.agents.project import distinctive_line, text_of
from paircost.meter.session import TrialSession
from paircost.plan.commands import texts_in
from paircost.plan.schema import Arm
from paircost.pricing.book import same_name, stands_for, undated
from paircost.pricing.library import same_listed_model
from paircost.util.wording import join_truncated

_SHORTEST_FOREIGN_LINE = 20


@dataclass(frozen=True)
class ArmProof:
    """The treatments and instructions that a trial of one arm must have, and those that it must not."""

    arm: Arm
    own: list[str]
    foreign: list[str]
    own_lines: dict[str, str]  # a line from each instruction file, by the file's name
    foreign_lines: dict[str, str]
    overlay_instructions: list[str]  # the overlay's files that this client may read; it must send at least one
    models_differ: bool  # among the arms, so the model is part of what is compared

    def mismatches(self, session: TrialSession, log: ClientLog) -> Iterator[str]:
        yield from self._model_mismatches(session, log)
        yield from dict.fromkeys(log.load_faults)
        if log.loaded is not None:
            yield from (f"{name} did not load" for name in self.own if name not in log.loaded)
            foreign = [name for name in self.foreign if name in log.loaded - log.project.parts]
            yield from (f"{name} belongs to another arm, and loaded" for name in foreign)
        yield from (f"{name} was denied" for name in sorted(log.denied_treatments & set(self.own)))
        if self.arm.proxy:  # it may rewrite any request
            return
        laid = self.overlay_instructions
        if laid and log.project_loaded.isdisjoint(f"instructions:{name}" for name in laid):
            yield f"the overlay's {join_truncated(laid)} did not reach the model"
        if self.own_lines or self.foreign_lines:
            sent = "\n".join(texts_in(session.starting_parts))
            yield from (f"{name} did not reach the model" for name, text in self.own_lines.items() if text not in sent)
            for name, text in self.foreign_lines.items():
                if text in sent and not any(text in own for own in log.project.instructions.values()):
                    yield f"{name} belongs to another arm, and reached the model"

    def _model_mismatches(self, session: TrialSession, log: ClientLog) -> Iterator[str]:
        if (model := self.arm.model) is None:
            return
        asked = {call.requested_model for call in session.calls if call.requested_model and not call.subagent}
        if self.arm.proxy:  # it chooses who answers, so only the client's own word can be checked
            asked = {model}
        others = {name for name in log.main_models if not stands_for(model, name)}
        if others or not any(stands_for(model, name) for name in asked):
            yield f"the main model was {', '.join(sorted(others or asked))}, not {model}"
            return
        # One answer is enough: which calls a router or a fallback hands on depends on what the agent did.
        own_calls = (call for call in session.calls if stands_for(model, call.requested_model or ""))
        # Where the arms ask for one model, a gateway's stated routing is the treatment.
        checked = (call for call in own_calls if self.models_differ or not call.gateway)
        served = {usage.model for call in checked for usage in call.usage}
        if (
            served
            and not self.arm.proxy
            and not any(self._may_answer(model, name) for name in sorted(served, key=model.__ne__))
        ):
            yield (
                f"{join_truncated(sorted(served))} answered every call for {model}. If the arm is meant to be routed "
                f"so, list the models in its `answered_by`"
            )

    def _may_answer(self, model: str, served: str) -> bool:
        allowed = any(fnmatchcase(name, each) for each in self.arm.answered_by for name in (served, undated(served)))
        allowed = allowed or stands_for(model, served)
        return allowed or same_name(model, served) or same_listed_model(model, served, self.arm.upstream)


def proof_for(arm: ResolvedArm, all_arms: Iterable[ResolvedArm]) -> ArmProof:
    others = [other for other in all_arms if other is not arm]
    own = declared_treatments(arm)
    foreign_lines = _distinctive_lines(others, arm.instruction_text)
    laid = AGENTS[arm.arm.agent].layout.read(arm.overlay).instructions if arm.overlay else {}
    return ArmProof(
        arm=arm.arm,
        own=own,
        models_differ=any(other.arm.model != arm.arm.model for other in others),
        foreign=sorted({name for other in others for name in declared_treatments(other)} - set(own)),
        own_lines=_distinctive_lines([arm], ""),
        foreign_lines={name: text for name, text in foreign_lines.items() if len(text) >= _SHORTEST_FOREIGN_LINE},
        # A rule may be for some paths only.
        overlay_instructions=[name for name, text in laid.items() if "/rules/" not in name and distinctive_line(text)],
    )


def _distinctive_lines(arms: Iterable[ResolvedArm], unless_in: str) -> dict[str, str]:
    paths = (path for arm in arms for path in arm.instructions)
    return {path.name: line for path in paths if (line := distinctive_line(text_of(path), unless_in))}
