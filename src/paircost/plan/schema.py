"""The plan: everything that is decided before the data."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, StrictBool, model_validator

from paircost.plan.agent_names import AgentName
from paircost.plan.background import Proxy, Service
from paircost.plan.design import Design
from paircost.plan.fields import (
    MOST_PAIRS,
    Command,
    Count,
    Dollars,
    Environment,
    Name,
    NameOfAnother,
    Patterns,
    PlanTable,
    Seconds,
    Text,
    Upstream,
    Variable,
)
from paircost.plan.mcp_servers import McpServer
from paircost.pricing.card import PriceCard
from paircost.record.rows import CostBasis
from paircost.util.wording import suggest
from paircost.workloads.builtin.catalogue import BUILTINS

TREE_CHECK = "whole tree"  # the name under which a grind's `check` runs, after the task's own gates
MOST_VARIANTS = 100


class Limits(PlanTable):
    """The `[limits]` table: caps on money and time."""

    cap_usd: Dollars
    trial_cap_usd: Dollars | None = None
    trial_timeout_s: Seconds = 1800
    gate_timeout_s: Seconds = 600
    hook_timeout_s: Seconds = 120
    upstream_wait_s: Seconds = 120
    ledger_wait_s: Seconds = 15
    ledger_quiet_s: Seconds = 2
    reruns: Count = 3


class Arm(PlanTable):
    """One setup to compare: a client, a model and its treatments."""

    agent: AgentName
    model: Text | None = None
    answered_by: list[Text] = []  # patterns for other models that may answer for it, as behind a router
    effort: Text | None = None
    cache_ttl: Literal["5m", "1h"] | None = None
    command: Command | None = None
    args: list[str] = []
    env: Environment = {}
    plugins: list[Text] = []
    mcp_servers: dict[Name, McpServer] = {}
    skills: list[Text] = []
    instructions: list[Text] = []
    settings: Text | None = None  # the client's own settings file
    overlay: Text | None = None  # a folder that is laid over the fixture
    remove: list[Text] = []  # paths of the fixture that this arm's agent does not get
    max_output_tokens: NonNegativeInt | None = None  # for `shell`, where 0 sends no limit
    load_project: bool = True  # whether the client loads the fixture's skills, subagents, commands and hooks
    install: Command | None = None  # run once, before the lock
    expose: list[Text] = []
    free: bool = False  # a program that calls no model, such as a permuter
    provider: Literal["bedrock", "mantle", "vertex", "foundry", "azure"] | None = None
    region: Annotated[str, Field(pattern=r"^[a-z0-9-]{1,40}$")] | None = None
    upstream: Upstream | None = None
    key_env: Variable | None = None
    cost: CostBasis | None = None
    setup: Command | None = None
    teardown: Command | None = None
    refuse_tenants: list[str] = []
    ledger: Command | None = None
    proxy: Proxy | None = None

    @property
    def cost_basis(self) -> CostBasis:
        return self.cost or ("ledger" if self.ledger else "meter")

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.agent == "command" and self.command is None:
            raise ValueError('`command` is required with agent = "command"')
        if self.agent != "command" and self.model is None:
            raise ValueError("`model` is required")
        if self.free and (self.agent != "command" or self.model):
            raise ValueError('`free` is for agent = "command" with no `model`. Price a local model at 0 instead')
        if self.region and self.provider is None:
            raise ValueError("`region` needs a `provider`")
        if self.cost == "ledger" and self.ledger is None:
            raise ValueError('cost = "ledger" needs a `ledger` hook')
        if self.proxy and (self.free or self.cost == "client"):
            raise ValueError('with a `proxy`, only the meter sees every call: drop `free` or cost = "client"')
        if self.setup is None and (self.teardown or self.refuse_tenants):
            raise ValueError("`teardown` and `refuse_tenants` need a `setup` hook")
        return self


class Freeze(PlanTable):
    """The `[freeze]` table: how to check that a deployed gateway stays the same."""

    probe: Command
    commit: Text | None = None
    repo: Text | None = None
    ignore: Patterns = []

    @model_validator(mode="after")
    def _can_compare(self) -> Self:
        if self.ignore and not (self.repo and self.commit):
            raise ValueError("`ignore` needs `repo` and `commit`, to compare the deployed commit with the frozen one")
        return self


class Rehearsal(PlanTable):
    """The `[rehearsal]` table: what `--rehearse` may run."""

    hooks: bool = False  # off, since a hook may act on a real gateway
    same_script: bool = True  # off, the arms of a pair take different numbers of turns, as real models would


class Grind(PlanTable):
    """The `[grind]` table: the pool and ladder of `paircost grind`."""

    workload: str | None = None
    ladder: Text | None = None
    check: Command | None = None
    daily_cap_usd: Dollars | None = None


class Gate(PlanTable):
    """A command that judges a trial by its exit status."""

    name: Name
    run: Command


class Workload(PlanTable):
    """One task, or a pool of tasks, with its gates."""

    # Any name is read, so that a lock outlives the catalogue that it was made from.
    builtin: Annotated[str, Field(json_schema_extra={"enum": list(BUILTINS)})] | None = None
    variants: Annotated[int, Field(strict=True, ge=1, le=MOST_VARIANTS)] | None = None
    prompt: Text = ""
    follow_ups: list[Text] = []
    statement: Text | None = None
    gates: Annotated[list[Gate], Field(min_length=1)] = []
    fixture: Text | None = None
    dependencies: list[Text] = []
    hide: list[Text] = []
    oracle: Text | None = None
    services: Annotated[list[Service], Field(max_length=20)] = []
    solution: Command | None = None
    deliver: Annotated[Patterns, Field(min_length=1)] | None = None
    passes_untouched: StrictBool | Annotated[str, Field(pattern=r"^\{[^{}]+\}$")] = False  # or a pool's {column}
    pairs: Annotated[Count, Field(ge=1)] | None = None
    tasks: Text | None = None
    sample: Annotated[Count, Field(ge=1)] | None = None
    repeats: Annotated[Count, Field(ge=1)] | None = None
    image: Text | None = None
    dockerfile: Text | None = None
    harbor: Text | None = None  # a Harbor task, or a folder of them
    exclude: list[Text] = []  # patterns for the names of Harbor tasks to leave out
    agent_network: Literal["plan", "task"] = "plan"  # whether a Harbor task may open hosts beyond `allow_hosts`
    skills_for: list[str] | None = None  # the arms that get the skills that come with a Harbor task

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if self.builtin is None and self.variants:
            raise ValueError("`variants` belongs to a `builtin`")
        if self.harbor:  # its other keys are checked as its tasks are read
            return self
        if self.builtin is None and not (self.prompt and self.gates):
            raise ValueError(f"`{'gates' if self.prompt else 'prompt'}` is required, unless it names a `builtin`")
        size, pool = ("`sample`", "`tasks`") if self.builtin is None else ("`variants`", "`variants`")
        if (self.tasks or self.variants) and self.pairs:
            raise ValueError(f"a pool has a pair for each task and repeat: use {size} and `repeats`, not `pairs`")
        if not (self.tasks or self.variants) and (self.sample or self.repeats):
            raise ValueError(f"`sample` and `repeats` belong to a pool of {pool}: for one task, use `pairs`")
        if (self.variants or 1) * (self.repeats or 1) > MOST_PAIRS:
            raise ValueError(f"a workload has at most {MOST_PAIRS:,} pairs")
        if self.statement and not any("{statement}" in prompt for prompt in (self.prompt, *self.follow_ups)):
            raise ValueError("`statement` needs a {statement} in the prompt")
        if len({gate.name for gate in self.gates}) < len(self.gates):
            raise ValueError("two `gates` have the same name")
        if len({service.name for service in self.services}) < len(self.services):
            raise ValueError("two `services` have the same name")
        if any(gate.name == TREE_CHECK for gate in self.gates):
            raise ValueError(f"the name `{TREE_CHECK}` is kept for a grind's own check")
        return self


class Plan(PlanTable):
    """An experiment: its arms, workloads, design and limits."""

    name: Name
    question: str = ""
    baseline: NameOfAnother
    design: Design = Design()
    limits: Limits
    arms: Annotated[dict[Name, Arm], Field(min_length=1)]
    freeze: Freeze | None = None
    rehearsal: Rehearsal = Rehearsal()
    grind: Grind | None = None
    workloads: Annotated[dict[Name, Workload], Field(min_length=1)]
    prices: dict[str, PriceCard] = {}

    @property
    def arm_order(self) -> list[str]:
        return [self.baseline, *(name for name in self.arms if name != self.baseline)]

    @model_validator(mode="after")
    def _has_arms_to_compare(self) -> Self:
        if len(self.arms) < 2 and self.grind is None:
            raise ValueError("arms: needs at least 2")
        if self.baseline not in self.arms:
            raise ValueError(f"`baseline` names no arm. {suggest(self.baseline, self.arms)}")
        return self
