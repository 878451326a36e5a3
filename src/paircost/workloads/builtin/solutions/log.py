"""Answers from the log."""

import re
from collections import Counter
from pathlib import Path


def charged_twice() -> str:
    unrefunded = Counter(_find(r"charge captured .* order=(\w+)")) - Counter(_find(r"charge refunded .* order=(\w+)"))
    (order,) = (order for order, count in unrefunded.items() if count > 1)
    return f"Answer: {order}"


def lost_job() -> str:
    (job,) = Counter(_find(r"job started job=(\w+)")) - Counter(_find(r"job (?:finished|failed) job=(\w+)"))
    return f"Answer: {job}"


def most_errors(from_hour: int, until_hour: int) -> str:
    failed = set(_find(r"responded request=(\w+) status=5"))
    received = (line.split() for line in _find(r"T(\d\d:.* received .*)"))
    counts = Counter(
        words[5].removeprefix("customer=")
        for words in received
        if from_hour <= int(words[0][:2]) < until_hour and words[4].removeprefix("request=") in failed
    )
    return f"Answer: {counts.most_common(1)[0][0]}"


def _find(pattern: str) -> list[str]:
    return re.findall(pattern, Path("logs/app.log").read_text())
