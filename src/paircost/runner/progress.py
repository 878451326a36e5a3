"""What a run tells whoever is watching. It holds no costs by arm, so that nobody stops on a look at the verdict."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Protocol


@dataclass(frozen=True)
class Progress:
    done: int
    planned: int
    spent_usd: Decimal
    cap_usd: Decimal
    seconds_left: float | None
    unit: str = "pairs"


class Watcher(Protocol):
    def note(self, message: str) -> None: ...

    def show(self, progress: Progress) -> None: ...
