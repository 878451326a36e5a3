"""The plan's `[design]` table: how many pairs, and how they will be analysed."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from paircost.plan.fields import Count, PlanTable

IntervalKind = Literal["ratio", "paired-t"]
Stopping = Literal["fixed", "sequential", "race"]
SuccessRule = Literal["margin", "any-lower"]
RateLimits = Literal["wait", "rerun"]
Percent = Annotated[float, Field(strict=True, gt=0, lt=100)]
Spread = Annotated[float, Field(strict=True, ge=0, le=1_000)]

ANALYSIS_KEYS = {
    *("interval", "interval_version", "stopping"),
    *("success_rule", "success_margin_pct", "equivalence_margin_pct"),
}
DEFAULT_MARGIN_PCT = 10


class Design(PlanTable):
    """The `[design]` table: how many pairs run, and how they are analysed."""

    pairs: Annotated[Count, Field(ge=1)] = 12
    warmup: Count = 1
    concurrency: Annotated[Count, Field(ge=1, le=1_000)] = 1
    seed: int = 0
    stopping: Stopping = "fixed"
    interval: IntervalKind = "ratio"
    interval_version: Literal[1, 2] = 2  # of the formula for `ratio`
    rate_limits: RateLimits = "wait"  # whether a passing error is waited out, or voids its pair
    success_rule: SuccessRule = "margin"
    success_margin_pct: Percent | None = DEFAULT_MARGIN_PCT  # the points of success rate that an arm may lose
    equivalence_margin_pct: Percent | None = None  # a change in cost too small to matter
    # For planning only. A spread is a standard deviation, as a percentage of the mean.
    target_saving_pct: Percent = 20
    assume_run_spread_pct: Annotated[Spread, Field(gt=0)] = 25  # of one task's cost, from run to run
    assume_task_spread_pct: Spread = 25  # of the ratio between the arms, from task to task
    sandbox: Literal["auto", "none"] = "auto"
    allow_hosts: list[str] = []
    require_lock: Literal["written", "committed", "pushed"] = "written"

    @model_validator(mode="before")
    @classmethod
    def _with_the_rules_margin(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        any_lower = data.get("success_rule") == "any-lower"
        if any_lower and data.get("stopping") == "race":
            raise ValueError('a race needs success_rule = "margin"')
        if data.get("success_margin_pct") is None:
            return data | {"success_margin_pct": None if any_lower else DEFAULT_MARGIN_PCT}
        return data

    @property
    def stops_on_decisions(self) -> bool:
        """Whether all workloads are looked at together. Under `any-lower`, each stops by itself."""
        return self.stopping != "fixed" and self.success_rule == "margin"
