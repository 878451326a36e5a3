"""`paircost amend`."""

from typing import Annotated

import typer

from paircost.cli.plan_options import OutOption, PlanArgument


def amend(
    plan: PlanArgument,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why the plan changes. Every report shows it.")],
    out: OutOption = None,
) -> None:
    """Record a change to a locked plan."""
    from paircost.errors import count
    from paircost.plan.study import load_study
    from paircost.record.folder import ResultsFolder
    from paircost.report.registration import register
    from paircost.runner import locking
    from paircost.runner.screening import screen

    study = load_study(plan)
    screen(study)
    results = ResultsFolder(out or study.default_results)
    lock = locking.amend(study, reason, results)
    register(study, lock)
    locking.record_amendment(lock, results)
    amendment = lock.amendments[-1]
    print(f"Amendment {len(lock.amendments)}, with {count(amendment.pairs_before, 'measured pair')} on record:")
    for change in amendment.changes:
        print(f"  {change}")
    print(f"The lock is now {lock.hash}")
