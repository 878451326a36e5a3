"""Answers from following the service's imports."""

import re
from pathlib import Path


def queue_of(route: str) -> str:
    return f"Answer: {_queues()[route]}"


def route_of(queue: str) -> str:
    (route,) = (route for route, reached in _queues().items() if reached == queue)
    return f"Answer: {route}"


def _queues() -> dict[str, str]:
    return {
        route: _follow(path, handler)
        for path in Path("src/routes").iterdir()
        for route, handler in re.findall(r'router\.post\("(.*)", (\w+)\)', path.read_text())
    }


def _follow(path: Path, alias: str) -> str:
    imports = {each[1]: each for each in re.findall(r'import { (\w+) as (\w+) } from "(.*)"', path.read_text())}
    name, _alias, origin = imports[alias]
    path = path.parent / origin
    body = path.read_text().partition(f"function {name}(")[2]
    called, queue = re.findall(r'await (\w+)\(context, (?:"(.*)")?', body)[0]
    return str(queue) or _follow(path, called)
