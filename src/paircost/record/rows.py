"""The rows of a record. Each class is one table, and each field one column."""

import secrets
from datetime import UTC, datetime
from decimal import Decimal
from enum import StrEnum
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, Field

from paircost.pricing.card import PriceCard
from paircost.pricing.tokens import Tokens, Usage

Role = Literal["warmup", "measured", "smoke"]
DraftOutcome = Literal["banked", "failed", "unscored", "conflict"]
CostBasis = Literal["meter", "client", "ledger"]
Blame = Literal["request", "upstream"]
CANNOT_JUDGE = 125  # a gate's exit status
TIMED_OUT_NOTE = "timed out"


def now() -> datetime:
    return datetime.now(UTC)


class Row(BaseModel):
    """What every table has: an id and a time."""

    table: ClassVar[str]

    id: str = Field(default_factory=lambda: secrets.token_hex(8))
    created_at: datetime = Field(default_factory=now)


class Start(Row):
    """One invocation of the runner."""

    table = "starts"

    version: str
    rehearsal: bool
    plan_path: str = ""  # relative to the results folder
    lock_hash: str
    lock: dict[str, Any]  # the whole lock, with its plan, prices and amendments
    pairs_before: int  # valid measured pairs already in the record
    lock_committed: bool = False
    lock_pushed: bool = False
    clients: dict[str, str] = {}  # each agent's version
    sandbox: str = "none"
    ladder: dict[str, Any] | None = None  # set for a grind
    pool: str | None = None  # the workload that it grinds
    at_cap: str | None = None  # the plan's key for the cap that leaves the grind no room for another try


class LatePrice(Row):
    """The list price of a model that the lock does not name, such as a subagent's, fixed at its first use."""

    table = "prices"

    model: str
    card: PriceCard


class Tenant(Row):
    """A gateway account that an arm's `setup` hook made for one workload."""

    table = "tenants"

    workload: str
    arm: str
    name: str
    torn_down: bool = False


class InvalidReason(StrEnum):
    """Why an attempt does not count."""

    UPSTREAM_ERROR = "upstream_error"
    COST_UNKNOWN = "cost_unknown"
    RATE_LIMITED = "rate_limited"
    DRIFT = "drift"
    LEDGER_BELOW_CLIENT = "ledger_below_client"
    NO_CALLS = "no_calls"
    ARM_UNRESOLVED = "arm_unresolved"
    INTERRUPTED = "interrupted"
    CAP = "cap"
    REFUSED = "refused"


class Attempt(Row):
    """One try at one pair. It is written as `interrupted`, so that a crash at any moment leaves it invalid."""

    table = "attempts"

    start_id: str
    workload: str
    task: str
    pair: int
    repeat: int = 1
    number: int = 1
    role: Role = "measured"
    features: dict[str, str] = {}
    base_commit: str | None = None  # in a grind, the state of the bank that the try started from
    handed_draft: bool = False
    worker: str | None = None  # on a cluster, the address of the worker that ran all its trials
    invalid_reason: InvalidReason | None = InvalidReason.INTERRUPTED
    caused_by: str | None = None  # the arm in whose trial the attempt became invalid
    detail: str | None = None
    probe_before: str | None = None
    probe_after: str | None = None


class Trial(Row):
    """One run of one arm's agent on one task."""

    table = "trials"

    attempt_id: str
    arm: str
    position: int
    model: str | None = None
    subscription: bool = False
    cache_ttl: str | None = None
    ending: Literal["exited", "timeout", "trial_cap", "filled_disk", "stopped"] = "stopped"
    exit_code: int | None = None
    duration_s: float | None = None
    turns: int | None = None  # completed model calls
    cost_basis: CostBasis = "meter"  # which of the three figures below `cost_usd` is
    cost_usd: Decimal | None = None
    meter_cost_usd: Decimal | None = None
    client_cost_usd: Decimal | None = None
    ledger_cost_usd: Decimal | None = None
    estimated_usd: Decimal = Decimal(0)  # the part of the meter's figure that rests on estimates
    ended_on_error: Blame | None = None  # whose fault it was, if its last call failed though the upstream worked
    claimed: bool | None = None  # what the agent's answer said of its own success, which decides nothing
    claimed_distance: float | None = None
    workspace: str | None = None  # the full path of its folders, which its work may hold
    sessions: list[str] = []
    tenant: str | None = None
    ledger: Literal["unread", "read", "failed"] | None = None  # unless it is read, hidden spend may be missing
    client_side_only: bool = False  # its upstream may make calls of its own, and no ledger gives its cost
    client_version: str | None = None
    treatment_uses: dict[str, int] = {}  # for each plugin, MCP server and skill of the arm
    project_loaded: list[str] = []  # what the client loaded of the fixture, such as "skill:NAME"
    project_left_out: list[str] = []
    failed_hooks: list[str] = []  # the events at which a hook of the client ended with an error
    denied_tools: list[str] = []
    refused_hosts: list[str] = []
    withheld_files: list[str] = []  # the agent's changes to the test runner, kept from the gates
    fingerprint: dict[str, str] = {}  # a digest of each part of the first request


class GateResult(BaseModel):
    """How one gate judged a trial."""

    name: str
    passed: bool | None  # None when the gate itself broke
    exit_code: int | None
    duration_s: float
    distance: float | None = None
    note: str | None = None
    timed_out: bool = False
    missing_program: str | None = None  # the program that the gate could not start

    def model_post_init(self, _context: object) -> None:
        if self.note == TIMED_OUT_NOTE:  # older records and bundles have only the note
            self.timed_out = True


class Score(Row):
    """One run of the gates on one trial. The latest is the trial's score."""

    table = "scores"

    trial_id: str
    start_id: str = ""  # whose lock holds the gates that were run
    success: bool | None
    gates: list[GateResult]

    @property
    def distance(self) -> float | None:
        return next((gate.distance for gate in reversed(self.gates) if gate.distance is not None), None)


class Draft(Row):
    """What became of one try in a grind."""

    table = "drafts"

    trial_id: str
    task: str
    arm: str
    outcome: DraftOutcome
    score: Score  # on the current tree if it came to banking, else the trial's own
    at_banking: bool = False
    commit: str | None = None
    paths: list[str] = []


class Requeue(Row):
    """A task of the backlog, fed back in."""

    table = "requeues"

    task: str


class AlreadyPassing(Row):
    """A task of a grind whose gates passed before its try, so that none was paid for. The latest row holds."""

    table = "already_passing"

    task: str
    commit: str | None  # None if later work made them fail again


class CallState(StrEnum):
    """How far a call came, which says whether its cost is known."""

    PENDING = "pending"  # in flight, or so when the runner died
    COMPLETE = "complete"
    FREE = "free"  # an endpoint that does not bill
    REFUSED = "refused"  # by the meter, and never forwarded
    REJECTED = "rejected"  # by the upstream, with an error status
    LOST = "lost"  # no reply began
    FAILED = "failed"  # an error event inside a 200 reply
    INCOMPLETE = "incomplete"  # the reply was cut
    NO_USAGE = "no_usage"
    UNPRICED = "unpriced"


COST_UNKNOWN = frozenset(
    {CallState.PENDING, CallState.FAILED, CallState.INCOMPLETE, CallState.NO_USAGE, CallState.UNPRICED}
)


class Call(Row):
    """One try at a model call, or one entry of a gateway's ledger."""

    table = "calls"

    trial_id: str
    source: Literal["meter", "ledger", "probe"] = "meter"  # a probe is the meter's own, and no cost of the trial
    retry: bool = False  # the meter sent it again after a passing error
    state: CallState = CallState.PENDING
    api: str | None = None
    path: str | None = None
    status: int | None = None
    duration_s: float | None = None
    request_bytes: int = 0
    subagent: bool = False
    requested_model: str | None = None
    requested_tier: str | None = None
    reported_tier: str | None = None
    gateway: Literal["forwarded", "cached"] | None = None  # what a gateway that names itself did with it
    usage: list[Usage] = []
    raw_usage: dict[str, Any] | None = None
    provider_cost_usd: Decimal | None = None  # where the reply states its own charge, as OpenRouter's does
    cost_usd: Decimal = Decimal(0)  # what is certain; only a lower bound in the COST_UNKNOWN states
    reserved_usd: Decimal = Decimal(0)  # its worst case, set aside before it was sent
    held_usd: Decimal = Decimal(0)  # what the call counts for against the cap
    error: str | None = None
    finish_reason: str | None = None  # in the API's own words
    # For the whole call, where its cost is not fully known and the trial counts all the same.
    estimated_usage: list[Usage] = []
    estimated_usd: Decimal | None = None

    @property
    def has_cost(self) -> bool:
        """Whether its cost is known, or estimated."""
        return self.state not in COST_UNKNOWN or self.estimated_usd is not None

    @property
    def counted_usd(self) -> Decimal:
        return self.cost_usd if self.estimated_usd is None else self.estimated_usd

    @property
    def counted_usage(self) -> list[Usage]:
        return self.usage if self.estimated_usd is None else self.estimated_usage

    @property
    def hit_output_limit(self) -> bool:
        return (self.finish_reason or "").lower() in ("max_tokens", "max_output_tokens", "length")

    @property
    def tokens(self) -> Tokens:
        return sum((usage.tokens for usage in self.usage), Tokens())

    @property
    def is_upstream_error(self) -> bool:
        """A 5xx, a time-out or a lost connection."""
        failed = self.state in (CallState.REJECTED, CallState.LOST)
        return failed and (self.status is None or self.status == 408 or self.status >= 500)

    @property
    def is_bad_request(self) -> bool:
        """A 400, or one of its finer forms: too large, or unprocessable."""
        return self.status in (400, 413, 422)


TABLES: tuple[type[Row], ...] = (Start, LatePrice, Tenant, Attempt, Trial, Score, Draft, Requeue, AlreadyPassing, Call)
