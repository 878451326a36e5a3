"""Carrying out trials on this machine: run the agent, write down what it did and cost, and judge it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from paircost.agents import AGENTS
from paircost.agents.base import LaunchContext, ResolvedArm
from paircost.errors import FreezeBrokenError
from paircost.meter.routes import Routes
from paircost.meter.server import Meter
from paircost.meter.session import CallRules, TrialSession
from paircost.plan.schema import Arm
from paircost.plan.tasks import Task
from paircost.record.folder import ResultsFolder, TrialFolder
from paircost.record.recording import estimated_part
from paircost.record.rows import CallState, GateResult, InvalidReason, Score, Trial
from paircost.runner.fingerprint import digest_of, starting_texts
from paircost.runner.gateway.visibility import may_hide_calls
from paircost.runner.local.arm_proof import ArmProof
from paircost.runner.local.arm_setup import arm_in_place
from paircost.runner.local.freeze import LocalFreeze
from paircost.runner.local.image_trials import TrialSetting, trial_setting
from paircost.runner.preflight.images import ClientsInImages
from paircost.runner.requests import RunSettings, TrialOutput, TrialRequest
from paircost.runner.validity import (
    Fault,
    call_of_unknown_cost,
    cost_basis_of,
    fault_in_calls,
    fault_in_set_up,
    turns_of,
)
from paircost.trial.agent_run import AgentRun, run_agent
from paircost.trial.delivery.decision import delivery, within_deliver
from paircost.trial.gates import score_trial
from paircost.trial.harbor.environment import HarborEnvironment
from paircost.trial.harbor.scoring import score_environment
from paircost.trial.last_line import claim_in, tail_of
from paircost.trial.resources import TrialResources
from paircost.trial.workspace.workspace import Workspace
from paircost.util.threads import in_thread


@dataclass(frozen=True)
class ReadyArm:
    """An arm with its programs found, its routes chosen and its proof prepared."""

    resolved: ResolvedArm
    routes: Routes
    proof: ArmProof

    def in_setting(self, setting: TrialSetting) -> "ReadyArm":
        """Return the arm with the skills and programs that it gets in a task's image."""
        skills, resolved = setting.skills, self.resolved
        if not (skills or setting.programs):
            return self
        proof = replace(self.proof, own=[*self.proof.own, *(f"skill:{skill.name}" for skill in skills)])
        resolved = replace(
            resolved, skills=[*resolved.skills, *skills], readable=[*resolved.readable, *setting.programs]
        )
        return replace(self, resolved=resolved, proof=proof)


@dataclass(frozen=True)
class LocalExecutor:
    """Runs and scores trials on this machine, behind its meter."""

    resources: TrialResources
    meter: Meter
    arms: Mapping[str, ReadyArm]
    settings: RunSettings
    freeze: LocalFreeze
    folder: ResultsFolder
    save: Callable[[Trial], None]
    worker = None

    async def refuse_changes(self, task: Task) -> None:
        await self.freeze.refuse_changes(task.gate_scripts)

    async def run(self, request: TrialRequest) -> TrialOutput:
        trial, task, resources = request.trial, request.task, self.resources
        arm, folder = self.arms[trial.arm], self.folder.trial(trial.id)
        routes, extra_env = self._routes_and_env(request)
        await self.clients_in_images.prove(task)  # a worker gets each image with its first task
        async with (
            resources.workspace(trial.id, task, request.tree) as workspace,
            trial_setting(resources, task, workspace, trial.arm, self._resolved_arms) as setting,
        ):
            arm, extra_env = arm.in_setting(setting), setting.env | extra_env
            if request.handover:
                extra_env |= await in_thread(request.handover.lay_out, workspace)
            session = TrialSession(trial.id, routes, self._call_rules(arm.resolved.arm, trial), folder.transcript)
            launch_context = LaunchContext(arm.resolved, workspace.work, workspace.home, self.meter.url, session)
            trial.workspace = str(workspace.root)
            trial.subscription = routes["anthropic"].subscription
            trial.cache_ttl = AGENTS[arm.resolved.arm.agent].cache_ttl(launch_context)
            folder.path.mkdir(parents=True)
            self.save(trial)
            async with arm_in_place(launch_context, workspace, folder, self.meter.url) as setup:
                ran = await run_agent(setting.resources, self.meter, setup.context, workspace, folder, task, extra_env)
            trial.ended_on_error = await self.meter.forwarder.blame_for_ending(session)
            _record_outcome(trial, session, ran, arm.proof, folder)
            _choose_cost(trial, session, arm.resolved.arm)
            if trial.cost_basis != "ledger" and not self.settings.provider.is_scripted:
                arms = (each.resolved.arm for each in self.arms.values())
                trial.client_side_only = may_hide_calls(arm.resolved.arm, arms, session)
            texts = starting_texts(session, task.prompts[0], resources.scratch)
            trial.fingerprint = {part: digest_of(text) for part, text in texts.items()}
            if setting.harbor and not workspace.disk.filled:
                await workspace.unless_it_fills_the_disk(setting.harbor.save(folder))
            if not setting.harbor or workspace.disk.filled:
                await resources.save_changes(workspace, folder, within_deliver(task))
            await setup.record(trial, ran.log)
            if workspace.disk.filled and trial.ending != "stopped":
                trial.ending = "filled_disk"
            trial.withheld_files = delivery(task, workspace.fixture, folder).withheld
            self.save(trial)
            found = (
                machine_fault(workspace, ran),
                fault_in_set_up(ran, folder, arm_has_answered=request.arm_has_answered),
                _call_fault(request, arm, session, ran, folder),
                self._arm_fault(trial, arm.proof, session, ran),
            )
            faults, score = [fault for fault in found if fault], None
            if not faults:
                faults, score = await score_or_fault(resources, task, workspace, folder, trial.id, setting.harbor)
            filled_disk = workspace.disk.filled if score and not score.success else None
        return TrialOutput(trial, session.calls, session.stop, ran.prompts_sent, texts, faults, score, filled_disk)

    @cached_property
    def clients_in_images(self) -> ClientsInImages:
        return ClientsInImages(self.resources, self.meter, self._resolved_arms)

    @cached_property
    def _resolved_arms(self) -> dict[str, ResolvedArm]:
        return {name: arm.resolved for name, arm in self.arms.items()}

    def _call_rules(self, arm: Arm, trial: Trial) -> CallRules:
        limits, by_ledger = self.resources.limits, arm.cost_basis == "ledger" and trial.ledger is not None
        return CallRules(
            self.settings.rate_limits, limits.upstream_wait_s, limits.trial_cap_usd, arm.model, not by_ledger
        )

    def _routes_and_env(self, request: TrialRequest) -> tuple[Routes, dict[str, str]]:
        routes, env = self.arms[request.trial.arm].routes, {"PAIRCOST_TASK": request.task.id}
        if request.key:
            routes = {api: replace(route, key=request.key) for api, route in routes.items()}
        if lease := self.settings.leases.get((request.workload, request.trial.arm)):
            return lease.applied_to(routes), lease.env | env
        return routes, env

    def _arm_fault(self, trial: Trial, proof: ArmProof, session: TrialSession, ran: AgentRun) -> Fault | None:
        frozen = self.settings.clients.get(trial.arm)
        if ran.log.version and frozen and ran.log.version != frozen:
            detail = f"The client ran as version {ran.log.version}, and {frozen} was frozen."
            return Fault(InvalidReason.DRIFT, detail, FreezeBrokenError)
        if mismatches := list(proof.mismatches(session, ran.log)):
            return Fault(InvalidReason.ARM_UNRESOLVED, f"This was not the declared arm: {'; '.join(mismatches)}.")
        return None


def _record_outcome(trial: Trial, session: TrialSession, ran: AgentRun, proof: ArmProof, folder: TrialFolder) -> None:
    if session.stop:
        trial.ending = "trial_cap" if session.stop.reason == "trial_cap" else "stopped"
    else:
        trial.ending = "timeout" if ran.ended.timed_out else "exited"
    trial.exit_code, trial.duration_s = ran.ended.code, ran.duration_s
    trial.turns = turns_of(session.calls)
    trial.claimed, trial.claimed_distance = claim_in(folder.answer)
    trial.sessions, trial.client_version = ran.log.sessions, ran.log.version
    trial.treatment_uses = {name: ran.log.uses[name] for name in proof.own}
    trial.denied_tools, trial.refused_hosts = sorted(ran.log.denied_tools), ran.refused_hosts
    trial.meter_cost_usd, trial.client_cost_usd = session.cost_usd, ran.log.cost_usd
    trial.estimated_usd = estimated_part(session.calls)


def _choose_cost(trial: Trial, session: TrialSession, arm: Arm) -> None:
    """Set the trial's cost. One that rests on a ledger stays unknown until the ledger is read."""
    trial.cost_basis = cost_basis_of(trial, arm, ran_hooks=trial.ledger is not None)
    if call_of_unknown_cost(session.calls) or (session.stop and session.stop.reason == "counts"):
        trial.meter_cost_usd = None
    if trial.meter_cost_usd is not None and (session.calls or arm.free):
        trial.cost_usd = getattr(trial, f"{trial.cost_basis}_cost_usd")
    if all(call.state is CallState.REFUSED for call in session.calls):
        trial.ledger = None


def _call_fault(
    request: TrialRequest, arm: ReadyArm, session: TrialSession, ran: AgentRun, folder: TrialFolder
) -> Fault | None:
    def how_it_ended() -> str:
        if ran.ended.start_fault:
            return f"The agent could not start: {ran.ended.start_fault}"
        ended = "timed out" if ran.ended.timed_out else f"exited with {ran.ended.code}"
        said = tail_of(folder.stderr, 800)
        return f"The agent {ended}{f', saying: {said}' if said else '.'}"

    if arm.resolved.arm.free and not ran.ended.start_fault and not session.calls:
        return None
    return fault_in_calls(
        session, how_it_ended, request.trial.ended_on_error, arm_has_answered=request.arm_has_answered
    )


def machine_fault(workspace: Workspace, ran: AgentRun) -> Fault | None:
    """Return why the machine invalidated the agent's run, if it did."""
    if ran.long_pause_s:
        detail = f"The run was suspended for {ran.long_pause_s:.0f} s, which changes what an agent does and pays."
        return Fault(InvalidReason.INTERRUPTED, detail, rerun_only=True)
    return None if workspace.disk.filled or workspace.disk.filled_by_another else _full_disk(workspace)


async def score_or_fault(
    resources: TrialResources,
    task: Task,
    workspace: Workspace,
    folder: TrialFolder,
    trial_id: str,
    harbor: HarborEnvironment | None = None,
) -> tuple[list[Fault], Score | None]:
    """Return a trial's score, or a fault if it failed for want of room that something else took."""
    disk, score = workspace.disk, None
    if not disk.filled:
        scoring = (
            score_environment(harbor, folder, trial_id)
            if harbor
            else score_trial(resources, task, workspace, folder, trial_id)
        )
        score = await workspace.unless_it_fills_the_disk(scoring)
    if score and score.success:
        return [], score
    if disk.filled:
        unrun = GateResult(name=next(iter(task.gates)), passed=False, exit_code=None, duration_s=0)
        *passed, last = score.gates if score else [unrun]
        failed = last.model_copy(update={"passed": False, "note": disk.filled})
        return [], Score(trial_id=trial_id, success=False, gates=[*passed, failed])
    return ([fault], None) if (fault := _full_disk(workspace)) else ([], score)


def _full_disk(workspace: Workspace) -> Fault | None:
    if (place := workspace.disk.found_full) is None:
        return None
    if workspace.disk.filled_by_another:
        return Fault(InvalidReason.INTERRUPTED, f"Another trial filled the disk of {place}.", rerun_only=True)
    return Fault(InvalidReason.INTERRUPTED, f"The disk of {place} is full. Make room, and run the same command.")
