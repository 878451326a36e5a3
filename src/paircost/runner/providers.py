"""Who answers a run's model calls: the real providers, or a rehearsal's scripted one.

A run chooses once, with `choose_provider`. A provider is plain data, so that it can be sent to a worker.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass, field

from paircost.errors import BadInputError
from paircost.meter.routes import Route, Routes, is_local
from paircost.plan.loading import LoadedPlan
from paircost.plan.lock import Lock
from paircost.plan.schema import Plan
from paircost.rehearsal.provider import Provider, serving
from paircost.rehearsal.script import Script, script_for
from paircost.runner.gateway.hooks import Hooks
from paircost.runner.gateway.tenants import Leases
from paircost.runner.pairs import Pair
from paircost.runner.preflight.arms import checked_routes, declared_routes
from paircost.runner.preflight.clouds import cloud_of
from paircost.runner.preflight.keys import server_secrets
from paircost.runner.shared_cap import SharedCap
from paircost.trial.harbor.rehearsal import solution_script
from paircost.trial.resources import TrialResources
from paircost.trial.sandbox import is_installed
from paircost.trial.solution import solved
from paircost.usage.base import DEFAULT_UPSTREAMS
from paircost.util.logs import hide_in_log

# For a pair and an arm, gives the key that this trial uses in place of the arm's own, if any.
TrialKeys = Callable[[Pair, str], AbstractAsyncContextManager[str | None]]
_SCRIPTS_KEPT = 256


class RealProvider:
    """The upstreams that the plan names, called with the user's keys."""

    is_scripted = False

    def require_keys(self, loaded: LoadedPlan) -> None:
        """Raise if this machine lacks a key that an arm needs."""
        for arm in loaded.plan.arms:
            server_secrets(loaded, arm)
            hide_in_log(*(route.key for route in checked_routes(loaded, arm).values()))

    def wants_sandbox(self, loaded: LoadedPlan) -> bool:
        return loaded.plan.design.sandbox == "auto"

    def shared_cap(self, loaded: LoadedPlan, lock: Lock | None, *, new_run: bool) -> SharedCap:
        return SharedCap(loaded, lock, new_run=new_run)

    @asynccontextmanager
    async def started(self, resources: TrialResources, plan: Plan) -> AsyncIterator[tuple["ModelProvider", TrialKeys]]:
        yield self, lambda _pair, _arm: nullcontext()

    def routes(self, loaded: LoadedPlan, arm: str) -> Routes:
        return declared_routes(loaded, arm)

    def hooks(self, loaded: LoadedPlan) -> Hooks:
        keys = {route.key for arm in loaded.plan.arms for route in self.routes(loaded, arm).values() if route.key}
        return Hooks(loaded, keys)

    def check_leases(self, leases: Leases) -> None:
        """Accept any upstream from a `setup` hook."""


@dataclass
class ScriptedProvider:
    """A server on loopback that plays each task's solution. It needs no key, and costs nothing."""

    url: str = ""  # known once it has started
    is_scripted = True

    def require_keys(self, loaded: LoadedPlan) -> None:
        """Require only the secrets of MCP servers, which are real in a rehearsal too."""
        for arm in loaded.plan.arms:
            server_secrets(loaded, arm)

    def wants_sandbox(self, loaded: LoadedPlan) -> bool:
        # The built-in agent runs only the script's own commands, so it can do without.
        harmless = all(arm.agent == "shell" for arm in loaded.plan.arms.values())
        return loaded.plan.design.sandbox == "auto" and (not harmless or is_installed())

    def shared_cap(self, loaded: LoadedPlan, lock: Lock | None, *, new_run: bool) -> None:
        return None

    @asynccontextmanager
    async def started(self, resources: TrialResources, plan: Plan) -> AsyncIterator[tuple["ModelProvider", TrialKeys]]:
        """Start the server, and yield the provider that knows its address."""
        async with serving(Provider(Script())) as server:
            yield ScriptedProvider(server.url), ScriptPlayer(server, resources, plan).playing

    def routes(self, loaded: LoadedPlan, arm: str) -> Routes:
        cloud = cloud_of(arm, loaded.plan.arms[arm], {})
        return dict.fromkeys(DEFAULT_UPSTREAMS, Route(self.url, "rehearsal", ("the rehearsal",), cloud=cloud))

    def hooks(self, loaded: LoadedPlan) -> Hooks | None:
        return Hooks(loaded, env={"PAIRCOST_REHEARSAL_URL": self.url}) if loaded.plan.rehearsal.hooks else None

    def check_leases(self, leases: Leases) -> None:
        for (_workload, arm), lease in leases.items():
            if (upstream := lease.upstream) and not is_local(upstream):
                raise BadInputError(f"arms.{arm}.setup gave the upstream {upstream}. A rehearsal stays on loopback.")


ModelProvider = RealProvider | ScriptedProvider  # all that differs between a run and a rehearsal, but for the lock


def choose_provider(*, rehearsal: bool) -> ModelProvider:
    return ScriptedProvider() if rehearsal else RealProvider()


@dataclass
class ScriptPlayer:
    """Turns each task's solution into a script, and has the provider play it."""

    _provider: Provider
    _resources: TrialResources
    _plan: Plan
    _scripts: dict[tuple[str, ...], Script] = field(default_factory=dict)

    @asynccontextmanager
    async def playing(self, pair: Pair, arm: str) -> AsyncIterator[str]:
        """Yield a key that selects this trial's script."""
        name = (pair.workload, pair.task.id, arm, pair.grind_try.commit if pair.grind_try else "")
        if (script := self._scripts.get(name)) is None:
            script = self._scripts[name] = await self._write_script(pair, arm)
            if len(self._scripts) > _SCRIPTS_KEPT:
                del self._scripts[next(iter(self._scripts))]
        seed = f"{self._plan.design.seed}/{pair.workload}/{pair.number}"
        script = script.after_looking_around(seed if self._plan.rehearsal.same_script else f"{seed}/{arm}")
        with self._provider.playing(script) as key:
            yield key

    async def _write_script(self, pair: Pair, arm: str) -> Script:
        task, tree = pair.task, pair.grind_try.tree if pair.grind_try else None
        if task.harbor:
            return solution_script(self._resources, task)
        if task.solution is None:
            return Script()
        async with solved(self._resources, task, tree, arm) as (_workspace, folder, changes):
            return script_for(changes, folder.changed_files, folder.answer.read_text(errors="replace"))
