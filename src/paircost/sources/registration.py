"""The part of a plan that decides its analysis, which `trials --csv` carries along."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, PositiveInt, field_validator

from paircost.plan.defaults import with_defaults
from paircost.plan.design import ANALYSIS_KEYS, Design
from paircost.plan.schema import Plan

REGISTRATION_COLUMN = "paircost_plan"


class PlannedSize(NamedTuple):
    """A workload's size in its plan."""

    tasks: PositiveInt
    repeats: PositiveInt  # the pairs of a workload that has one task


class Registration(BaseModel):
    """The baseline, design and sizes that a plan registered."""

    format_version: Literal[1] = 1
    baseline: str
    design: Design
    sizes: dict[str, PlannedSize]  # of each workload

    @field_validator("design", mode="before")
    @classmethod
    def _with_first_defaults(cls, design: Any) -> Any:
        """A cell lacks the keys that are newer than it, and they have the values that plans had then."""
        if not isinstance(design, dict):
            return design
        first = with_defaults({"design": {}}, 1)["design"]
        return {key: first[key] for key in ANALYSIS_KEYS & first.keys()} | design

    @classmethod
    def of(cls, plan: Plan, pools: Mapping[str, Sequence[object]]) -> Self:
        sizes = {
            name: PlannedSize(len(pools[name]), workload.repeats or 1)
            if name in pools
            else PlannedSize(1, workload.pairs or plan.design.pairs)
            for name, workload in plan.workloads.items()
        }
        return cls(baseline=plan.baseline, design=plan.design, sizes=sizes)

    def cells(self, workloads: Sequence[str]) -> list[str]:
        """Return what each workload's rows hold in the column. The first's also name the workloads with no rows."""
        with_rows = set(workloads)
        rowless = [name for name in self.sizes if name not in with_rows]
        return [self._cell([name] if at else [name, *rowless]) for at, name in enumerate(workloads)]

    def _cell(self, workloads: Iterable[str]) -> str:
        own = self.model_copy(update={"sizes": {name: self.sizes[name] for name in workloads if name in self.sizes}})
        include = {"format_version": True, "baseline": True, "design": ANALYSIS_KEYS, "sizes": True}
        return own.model_dump_json(include=include, exclude_none=True)  # type: ignore[arg-type]

    @classmethod
    def from_cells(cls, cells: Iterable[str]) -> Self | None:
        """Read back what `cells` wrote, or return None if the rows are of several plans. May raise ValidationError."""
        first, *rest = map(cls.model_validate_json, cells)
        for other in rest:
            disagree = any(first.sizes.setdefault(name, size) != size for name, size in other.sizes.items())
            if disagree or (other.baseline, other.design) != (first.baseline, first.design):
                return None
        return first
