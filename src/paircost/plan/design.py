"""The plan's `[design]` table: how many pairs, and how they will be analysed."""

from typing import Annotated, Literal

from pydantic import Field

from paircost.plan.fields import Count, Table


class Design(Table):
    pairs: Annotated[Count, Field(ge=1)] = 12
    warmup: Count = 1
    concurrency: Annotated[Count, Field(ge=1, le=1_000)] = 1
    seed: int = 0
    stopping: Literal["fixed"] = "fixed"
    interval: Literal["paired-t"] = "paired-t"
    sandbox: Literal["auto", "none"] = "auto"
    allow_hosts: list[str] = []
    require_lock: Literal["written", "committed", "pushed"] = "written"
