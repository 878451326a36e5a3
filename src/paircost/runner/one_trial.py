"""One trial of a pair: run it, cost it, score it, and put each step on record."""

import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

from paircost.agents import AGENTS
from paircost.agents.base import Setting
from paircost.errors import FreezeBrokenError
from paircost.meter.line import Line
from paircost.meter.routes import Routes
from paircost.record.rows import Attempt, CallState, InvalidReason, Trial
from paircost.runner.fingerprint import fingerprint
from paircost.runner.ledger import settle_ledger
from paircost.runner.rig import Rig
from paircost.runner.rules import Fault, fault_on_the_wire
from paircost.runner.schedule import Pair
from paircost.trial.agent_run import AgentRun, run_agent
from paircost.trial.delivery import withheld_test_runner_files
from paircost.trial.gates import score_trial
from paircost.trial.last_line import claim_in, tail_of
from paircost.trial.processes import in_thread

_FULL_BELOW_BYTES = 256 * 1024


@dataclass(frozen=True)
class TrialResult:
    trial: Trial
    line: Line
    prompts_sent: int
    success: bool | None
    fault: Fault | None


def upstreams_of(rig: Rig, workload: str, arm: str) -> set[str]:
    return {route.upstream for route in _as_tenant(rig, workload, arm, rig.arms[arm].routes).values()}


async def run_trial(rig: Rig, pair: Pair, attempt: Attempt, arm_name: str, position: int) -> TrialResult:
    equipment, lease = rig.arms[arm_name].equipment, rig.leases.get((pair.workload, arm_name))
    trial = Trial(attempt_id=attempt.id, arm=arm_name, position=position, model=equipment.arm.model)
    trial.tenant = lease.tenant if lease else None
    trial.ledger = "unread" if equipment.arm.ledger and rig.hooks else None
    folder = rig.folder.trial(trial.id)
    async with rig.bench.workspace(trial.id, pair.task, pair.solo.tree if pair.solo else None) as workspace:
        extra_env = {**(lease.env if lease else {}), "PAIRCOST_TASK": pair.task.id}
        if pair.solo and pair.solo.hand_over:
            extra_env |= await in_thread(partial(pair.solo.hand_over, workspace))
        async with _routes(rig, pair, arm_name) as routes:
            line = Line(trial.id, routes, rig.bench.limits.trial_cap_usd)
            setting = Setting(equipment, workspace.work, workspace.home, rig.meter.url, line)
            trial.subscription = routes["anthropic"].subscription
            trial.cache_ttl = AGENTS[equipment.arm.agent].cache_ttl(setting)
            folder.path.mkdir(parents=True)
            rig.store.save(trial)
            ran = await run_agent(rig.bench, rig.meter, setting, workspace, folder, pair.task, extra_env)
        if line.stop and line.stop.reason == "rate_limited":
            rig.backoff.limited(upstreams_of(rig, pair.workload, arm_name), line.stop.retry_after_s)
        _write_down(rig, pair, trial, line, ran)
        changes = await rig.bench.save_changes(workspace, folder)
        trial.withheld_files = withheld_test_runner_files(pair.task, changes)
        ledger_fault = await _settle_cost(rig, pair, trial, line)
        rig.store.save(trial)
        may_be_silent = equipment.arm.free and not ran.ended.start_fault
        wire_fault = (
            fault_on_the_wire(line, _how_it_ended(rig, trial, ran)) if line.calls or not may_be_silent else None
        )
        faults = [_full_disk(rig), wire_fault, _arm_fault(rig, trial, line, ran)]
        found = [fault for fault in (*faults, ledger_fault) if fault]
        if found:
            worst = next((fault for fault in found if fault.effect), found[0])
            return TrialResult(trial, line, ran.prompts_sent, None, worst)
        score = await score_trial(rig.bench, pair.task, workspace, folder, trial.id)
        if not score.success and (full := _full_disk(rig)):
            return TrialResult(trial, line, ran.prompts_sent, None, full)
        score.start_id = rig.start.id
        rig.store.save(score)
        return TrialResult(trial, line, ran.prompts_sent, score.success, None)


@asynccontextmanager
async def _routes(rig: Rig, pair: Pair, arm: str) -> AsyncIterator[Routes]:
    if rig.stage is None:
        yield _as_tenant(rig, pair.workload, arm, rig.arms[arm].routes)
    else:
        async with rig.stage.routes_for(pair, arm) as routes:
            yield _as_tenant(rig, pair.workload, arm, routes)


def _as_tenant(rig: Rig, workload: str, arm: str, routes: Routes) -> Routes:
    lease = rig.leases.get((workload, arm))
    return lease.applied_to(routes) if lease else routes


def _write_down(rig: Rig, pair: Pair, trial: Trial, line: Line, ran: AgentRun) -> None:
    if line.stop:
        trial.ending = "trial_cap" if line.stop.reason == "trial_cap" else "stopped"
    else:
        trial.ending = "timeout" if ran.ended.timed_out else "exited"
    trial.exit_code, trial.duration_s = ran.ended.code, ran.duration_s
    trial.turns = sum(call.state is CallState.COMPLETE for call in line.calls)
    trial.claimed, trial.claimed_distance = claim_in(rig.folder.trial(trial.id).answer)
    trial.sessions, trial.client_version = ran.log.sessions, ran.log.version
    trial.treatment_uses = {name: ran.log.uses[name] for name in rig.arms[trial.arm].proof.own}
    trial.denied_tools, trial.refused_hosts = sorted(ran.log.denied_tools), ran.refused_hosts
    trial.meter_cost_usd, trial.client_cost_usd = line.cost_usd, ran.log.cost_usd
    own_values = {
        pair.task.prompts[0].strip(): "<prompt>",
        line.key: "<key>",
        trial.id: "<trial>",
        rig.bench.scratch.name: "<scratch>",
    }
    trial.fingerprint = fingerprint(line.starting_parts or {}, own_values, rig.folder)


async def _settle_cost(rig: Rig, pair: Pair, trial: Trial, line: Line) -> Fault | None:
    arm, fault = rig.study.plan.arms[trial.arm], None
    if all(call.state is CallState.REFUSED for call in line.calls):
        trial.ledger = None
    if trial.ledger and rig.hooks:
        fault = await settle_ledger(rig, rig.hooks, pair.workload, trial, line.calls)
    if arm.cost_basis == "ledger" and rig.hooks:
        trial.cost_basis, trial.cost_usd = "ledger", trial.ledger_cost_usd
    elif arm.cost_basis == "client" and trial.client_cost_usd is not None and trial.ending == "exited":
        trial.cost_basis, trial.cost_usd = "client", trial.client_cost_usd
    else:
        trial.cost_usd = trial.meter_cost_usd
    if trial.meter_cost_usd is None or not (line.calls or arm.free):
        trial.cost_usd = None
    return fault


def _full_disk(rig: Rig) -> Fault | None:
    """Work that could not be written is no failure of the agent's."""
    for place in (rig.bench.scratch, rig.folder.path):
        if shutil.disk_usage(place).free < _FULL_BELOW_BYTES:
            return Fault(
                InvalidReason.INTERRUPTED, f"The disk of {place} is full. Make room, and run the same command."
            )
    return None


def _arm_fault(rig: Rig, trial: Trial, line: Line, ran: AgentRun) -> Fault | None:
    frozen = rig.start.clients.get(trial.arm)
    if ran.log.version and frozen and ran.log.version != frozen:
        detail = f"The client ran as version {ran.log.version}, and {frozen} was frozen."
        return Fault(InvalidReason.DRIFT, detail, FreezeBrokenError)
    if doubts := list(rig.arms[trial.arm].proof.doubts(line, ran.log)):
        return Fault(InvalidReason.ARM_UNRESOLVED, f"This was not the declared arm: {'; '.join(doubts)}.")
    return None


def _how_it_ended(rig: Rig, trial: Trial, ran: AgentRun) -> str:
    if ran.ended.start_fault:
        return f"The agent could not start: {ran.ended.start_fault}"
    ended = "timed out" if ran.ended.timed_out else f"exited with {ran.ended.code}"
    said = tail_of(rig.folder.trial(trial.id).stderr, 800)
    return f"The agent {ended}{f', saying: {said}' if said else '.'}"
