"""What a trial asks of a sandbox."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from paircost.meter.proxy import Meter


@dataclass(frozen=True)
class Cell:
    """What one agent, or one chain of gates, may touch, besides the system's programs."""

    writable: Path
    readable: Sequence[Path] = ()  # programs, scripts and whatever the arm exposes
    meter: Meter | None = None


@dataclass
class Confinement:
    wrap: Callable[[Sequence[str], Path], list[str]] = lambda argv, _cwd: list(argv)
    env: dict[str, str] = field(default_factory=dict)
    refused_hosts: set[str] = field(default_factory=set)


class Sandbox:
    """No sandbox at all. The real ones override `confine`."""

    name = "none"

    @asynccontextmanager
    async def confine(self, cell: Cell) -> AsyncIterator[Confinement]:
        """Any number of commands may be wrapped and run, one after another, while this lasts."""
        yield Confinement()
