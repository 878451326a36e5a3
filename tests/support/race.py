"""A race of four arms, in which the cheapest fails and the next wins."""

from support.upstream import message

TOKENS = {"plain": 10_000, "new": 4_000, "broken": 3_000, "middling": 8_000, "dear": 30_000}
# All run the pilot's six pairs. `broken` then runs alone until it is shown to be worse, and `new` until it wins.
RAN = {"plain": 14, "broken": 8, "new": 12, "middling": 6, "dear": 6}


def plan_race(project):
    project.agent("call(); ARM == 'broken' or solve()")
    project.upstream.answer_calls(lambda _number, seen: message(input_tokens=TOKENS[seen.json["arm"]], output_tokens=0))
    project.plan(
        design={"pairs": 40, "stopping": "race", "success_margin_pct": 40, "concurrency": 2},
        arms={name: project.arm(name) for name in TOKENS},
    )
