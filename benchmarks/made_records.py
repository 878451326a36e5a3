"""Results folders of any size, with made-up trials, written through the real store."""

import random
from decimal import Decimal

from paircost.pricing.book import PriceBook
from paircost.pricing.card import PriceCard
from paircost.pricing.tokens import Tokens, Usage
from paircost.record.folder import ResultsFolder
from paircost.record.rows import Attempt, Call, CallState, GateResult, Score, Start, Trial

PRICES = {"model": {"input": "3", "output": "15", "cache_read": "0.3", "cache_write_5m": "3.75"}}
GATES = ("builds", "tests")


def write_record(path, *, pairs, calls, arms=2, workloads=1, tasks=0):
    """`pairs` for each workload, spread over its `tasks` if it is a pool, and `calls` for each trial."""
    dice, book = random.Random(0), PriceBook({name: PriceCard(**card) for name, card in PRICES.items()})
    start = _start(pairs, arms, workloads, tasks)
    plan = start.lock["plan"]
    with ResultsFolder(path).claim() as store:
        store.save(start)
        for workload in plan["workloads"]:
            for pair in range(pairs):
                place = {"task": f"task-{pair % tasks}", "repeat": pair // tasks + 1} if tasks else {"task": workload}
                features = {"size": str(pair % tasks * 7 % 1000)} if tasks else {}
                attempt = Attempt(
                    start_id=start.id, workload=workload, pair=pair + 1, features=features, invalid_reason=None, **place
                )
                store.save(attempt)
                for position, arm in enumerate(dice.sample(list(plan["arms"]), arms)):
                    for row in _trial_rows(dice, book, attempt, arm, position, calls):
                        store.save(row)


def _start(pairs, arms, workloads, tasks):
    workload = {"prompt": "Go", "gates": [{"name": name, "run": "true"} for name in GATES]}
    workload |= {"tasks": "tasks.csv", "repeats": pairs // tasks} if tasks else {}
    plan = {
        "name": "made-up",
        "baseline": "arm-0",
        "design": {"pairs": pairs},
        "limits": {"cap_usd": 100_000},
        "arms": {f"arm-{number}": {"agent": "shell", "model": "model"} for number in range(arms)},
        "workloads": {f"load-{number}": workload for number in range(workloads)},
    }
    pools = {name: [{"task": f"task-{number}"} for number in range(tasks)] for name in plan["workloads"] if tasks}
    lock = {"plan": plan, "prices": PRICES, "tasks": pools}
    return Start(version="0", rehearsal=True, lock_hash="0" * 64, lock=lock, pairs_before=0)


def _trial_rows(dice, book, attempt, arm, position, calls):
    fingerprint = {"system": "a" * 16, "tools": "b" * 16, "context": f"{attempt.task:>16}"}
    trial = Trial(attempt_id=attempt.id, arm=arm, position=position, model="model", fingerprint=fingerprint)
    made = [_call(dice, book, trial) for _ in range(calls)]
    trial.cost_usd = trial.meter_cost_usd = trial.client_cost_usd = sum((call.cost_usd for call in made), Decimal(0))
    trial.ending, trial.exit_code, trial.turns, trial.duration_s = "exited", 0, calls, dice.uniform(10, 100)
    passed = dice.random() < 0.8
    gates = [GateResult(name=name, passed=passed or name == GATES[0], exit_code=0, duration_s=0.1) for name in GATES]
    return [trial, *made, Score(trial_id=trial.id, start_id=attempt.start_id, success=passed, gates=gates)]


def _call(dice, book, trial):
    tokens = Tokens(*(dice.randrange(most) for most in (500, 2_000, 80_000, 5_000)))
    usd = book.cost(usage := [Usage("model", tokens)])
    return Call(
        trial_id=trial.id,
        state=CallState.COMPLETE,
        api="anthropic",
        path="/v1/messages",
        status=200,
        duration_s=dice.uniform(1, 20),
        requested_model="model",
        usage=usage,
        raw_usage={f"{name}_tokens": count for name, count in tokens.by_class().items()} | {"service_tier": "standard"},
        cost_usd=usd,
        reserved_usd=Decimal(1),
        held_usd=usd,
    )
