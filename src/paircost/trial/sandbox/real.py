"""What the sandboxes of Linux and macOS share."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import ClassVar

from paircost.plan.hosts import HostRules
from paircost.trial.sandbox.base import Confinement, Sandbox, SandboxSpec
from paircost.trial.sandbox.egress import Egress
from paircost.trial.sandbox.view import View, ViewBuilder
from paircost.util.threads import in_thread


class RealSandbox(Sandbox, ABC):
    """A sandbox that limits files by a `View`, and the network by an `Egress`."""

    confines = True
    program: ClassVar[str]
    system: ClassVar[tuple[str, ...]]  # the folders that every command may read
    advice: ClassVar[str]  # how to make it work

    def __init__(self, executable: str, hidden: Sequence[Path], hosts: HostRules, scratch: Path) -> None:
        self.executable = executable
        self.hosts = hosts
        self.scratch = scratch
        self.views = ViewBuilder(self.system, [*hidden, scratch, scratch.parent])  # other runs' scratch lies beside it

    @asynccontextmanager
    async def confine(self, spec: SandboxSpec) -> AsyncIterator[Confinement]:
        self.hosts.keep_metered(spec.upstreams)
        view = await in_thread(lambda: self.views.view(spec))
        async with (
            Egress(self.hosts, spec.writable) as egress,
            self._enclose(spec, view, egress) as confinement,
            confinement.leftovers,
        ):
            confinement.refused_hosts = egress.refused
            yield confinement

    @abstractmethod
    def _enclose(self, spec: SandboxSpec, view: View, egress: Egress) -> AbstractAsyncContextManager[Confinement]: ...
