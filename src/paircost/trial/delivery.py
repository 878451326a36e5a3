"""Which of an agent's changes reach the gates."""

from collections.abc import Callable, Iterable

from pathspec import GitIgnoreSpec

from paircost.plan.tasks import Task

# Files through which work can switch hidden tests off, or stand in for their runner, without touching them.
TEST_RUNNER_FILES = GitIgnoreSpec.from_lines(
    [
        *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", "sitecustomize.py", "usercustomize.py"),
        *("/pytest.py", "/pytest/", "/unittest.py", "/unittest/"),
        *("jest.config.*", "vitest.config.*", ".mocharc.*", ".npmrc", ".rspec"),
        *("!**/site-packages/**", "!**/node_modules/**"),
    ]
)


def delivery(task: Task) -> Callable[[str], bool]:
    if task.deliver:
        return GitIgnoreSpec.from_lines(task.deliver).match_file
    if task.oracle:
        return lambda name: not TEST_RUNNER_FILES.match_file(name)
    return lambda _name: True


def withheld_test_runner_files(task: Task, changed: Iterable[str]) -> list[str]:
    delivered = delivery(task)
    return [name for name in changed if not delivered(name) and TEST_RUNNER_FILES.match_file(name)]
