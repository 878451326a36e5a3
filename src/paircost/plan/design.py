"""The plan's `[design]` table: how many pairs, and how they will be analysed."""

from typing import Annotated, Literal

from pydantic import Field

from paircost.plan.fields import Count, PlanTable

IntervalKind = Literal["ratio", "paired-t"]
Stopping = Literal["fixed", "sequential"]
RateLimits = Literal["wait", "rerun"]
Percent = Annotated[float, Field(strict=True, gt=0, lt=100)]
Spread = Annotated[float, Field(strict=True, ge=0, le=1_000)]

ANALYSIS_KEYS = {"interval", "interval_version", "stopping", "success_margin_pct", "equivalence_margin_pct"}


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
    success_margin_pct: Percent | None = None  # the points of success rate that an arm may lose
    equivalence_margin_pct: Percent | None = None  # a change in cost too small to matter
    # For planning only. A spread is a standard deviation, as a percentage of the mean.
    target_saving_pct: Percent = 20
    assume_run_spread_pct: Annotated[Spread, Field(gt=0)] = 25  # of one task's cost, from run to run
    assume_task_spread_pct: Spread = 25  # of the ratio between the arms, from task to task
    sandbox: Literal["auto", "none"] = "auto"
    allow_hosts: list[str] = []
    require_lock: Literal["written", "committed", "pushed"] = "written"
