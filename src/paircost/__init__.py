"""Paired, pre-registered cost experiments for coding agents."""

from importlib import import_module
from typing import TYPE_CHECKING

from paircost.errors import BadInputError

if TYPE_CHECKING:
    from paircost.api import ArmTotal, Comparison, Result, TrialFrame, compare, from_rows, load

__all__ = ["ArmTotal", "BadInputError", "Comparison", "Result", "TrialFrame", "compare", "from_rows", "load"]


def __getattr__(name: str) -> object:
    # On first use, so that the command line starts without NumPy.
    if name in __all__:
        return getattr(import_module("paircost.api"), name)
    raise AttributeError(f"module 'paircost' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
