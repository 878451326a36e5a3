"""When a result was measured, and by which version: the line beside a report's title."""

from collections.abc import Iterable
from datetime import date
from importlib.metadata import version
from typing import TYPE_CHECKING

from paircost.record.rows import Start, now
from paircost.util.wording import join_truncated

if TYPE_CHECKING:  # it brings in numpy, which a grind's status does not need
    from paircost.sources.frame import TrialFrame


def byline(frame: "TrialFrame", reporter: str | None = None) -> str:
    """Date a run by its record, so that its report reads the same on any day. A table has no dates of its own."""
    if runs := [run.recording for run in (frame, *frame.joined_runs) if run.recording]:
        days = [day for run in runs for day in run.tally.days]
        return run_byline([start for run in runs for start in run.starts], days, reporter)
    return f"Reported {now().date()} by paircost {version('paircost')}"


def run_byline(starts: list[Start], days: Iterable[date], reporter: str | None = None) -> str:
    """`days` are those of its attempts, in UTC. `reporter` is the version that writes the report, if not this one."""
    days = sorted(days) or [starts[0].created_at.date()]
    ran, reporter = list(dict.fromkeys(start.version for start in starts)), reporter or version("paircost")
    when = str(days[0]) if days[0] == days[-1] else f"{days[0]} to {days[-1]}"
    return f"Run {when} with paircost {join_truncated(ran, 3)}" + f", reported by {reporter}" * (ran != [reporter])
