"""Which of an agent's changes reach the gates."""

from collections.abc import Callable, Iterable
from functools import lru_cache

from paircost.plan.tasks import Task

# Files through which work can switch hidden tests off, or stand in for their runner, without touching them.
TEST_RUNNER_FILES = (
    *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", "sitecustomize.py", "usercustomize.py"),
    *("/pytest.py", "/pytest/", "/unittest.py", "/unittest/"),
    *("jest.config.*", "vitest.config.*", ".mocharc.*", ".npmrc", ".rspec"),
    *("!**/site-packages/**", "!**/node_modules/**"),
)


def delivery(task: Task) -> Callable[[str], bool]:
    if task.deliver:
        return _matcher(*task.deliver)
    if task.oracle:
        return lambda name: not _matcher(*TEST_RUNNER_FILES)(name)
    return lambda _name: True


def withheld_test_runner_files(task: Task, changed: Iterable[str]) -> list[str]:
    delivered = delivery(task)
    return [name for name in changed if not delivered(name) and _matcher(*TEST_RUNNER_FILES)(name)]


@lru_cache
def _matcher(*patterns: str) -> Callable[[str], bool]:
    from pathspec import GitIgnoreSpec  # slow to import, and many plans need none

    return GitIgnoreSpec.from_lines(patterns).match_file
