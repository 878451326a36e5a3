"""What each arm's client loaded of the fixture's own files, and which hooks failed."""

from collections import defaultdict
from collections.abc import Iterable

from paircost.report.blocks import Heading, Paragraph
from paircost.report.model import Report
from paircost.sources.tallies import RecordSummary
from paircost.util.wording import join_truncated, pluralize

_KINDS = {
    "instructions": "instruction files",
    "skill": "skills",
    "subagent": "subagents",
    "command": "commands",
    "hook": "hooks",
    "mcp": "MCP servers",
    "plugin": "plugins",
    "setting": "settings",
}
_MOST_NAMED = 12


def add_project(report: Report, run: RecordSummary) -> None:
    arms_by_text = defaultdict(list)
    for arm, tally in run.arms:
        loaded, left_out = sorted(tally.project_loaded), sorted(tally.project_left_out)
        if loaded or left_out:
            report.data.setdefault("project", []).append({"arm": arm, "loaded": loaded, "left_out": left_out})
        arms_by_text[describe_project(loaded, left_out)].append(arm)
        if failed := tally.failed_hooks:
            listed = join_truncated(f"{event} in {pluralize(n, 'trial')}" for event, n in failed.most_common())
            report.add_finding("hook_failed", f"A hook of {arm}'s client ended with an error: {listed}.")
    if "project" in report.data:
        lines = [Paragraph(f"{join_truncated(arms)}: {text}", "item") for text, arms in arms_by_text.items()]
        report.sections += [Heading("Loaded from the project"), *lines]


def describe_project(loaded: Iterable[str], left_out: Iterable[str]) -> str:
    others = by_kind(left_out)
    return f"{by_kind(loaded) or 'nothing'}.{f' Left out: {others}.' if others else ''}"


def by_kind(parts: Iterable[str]) -> str:
    """Word names such as `skill:tidy` as a list for each kind."""
    names: dict[str, list[str]] = {kind: [] for kind in _KINDS}
    for kind, _, name in (part.partition(":") for part in parts):
        names.setdefault(kind, []).append(name)
    listed = {_KINDS.get(kind, kind): own for kind, own in names.items() if own}
    return "; ".join(
        f"{kind.removesuffix('s') if len(own) == 1 else kind} {join_truncated(own, _MOST_NAMED)}"
        for kind, own in listed.items()
    )
