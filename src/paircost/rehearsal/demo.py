"""The experiment behind `paircost demo`: two small tasks, and two made-up models."""

import json
import sys
from pathlib import Path

_PLAN = """\
name = "demo"
question = "Is the small model cheaper on these two tasks, without failing more?"
baseline = "large"

[design]
pairs = 10
warmup = 1
concurrency = 2
sandbox = "none"  # only the scripted provider drives this agent; leave this line out for a real model

[rehearsal]
same_script = false  # so that the figures have some noise

[limits]
cap_usd = 10
trial_timeout_s = 60

[arms.large]
agent = "shell"
model = "made-up-large"

[arms.small]
agent = "shell"
model = "made-up-small"

[workloads.fix-tests]
fixture = "fix-tests/repo"
prompt = "Make the tests in test_median.py pass."
oracle = "fix-tests/hidden"
solution = "fix-tests/solved"
deliver = ["median.py"]
gates = [{ name = "tests", run = [PYTHON, "-m", "unittest"] }]

[workloads.read-log]
fixture = "read-log/repo"
prompt = "How many requests in access.log failed with a 5xx status? Answer with the number alone."
solution = "grep -c ' 5[0-9][0-9]$' access.log"
gates = [{ name = "answer", run = 'grep -qx 23 "$PAIRCOST_ANSWER"' }]

[prices.made-up-large]  # USD per million tokens
input = 5
output = 25
cache_read = 0.5

[prices.made-up-small]
input = 2
output = 10
cache_read = 0.2
"""
_BROKEN = """\
def median(values):
    return values[len(values) // 2]
"""
_SOLVED = """\
def median(values):
    ordered = sorted(values)
    return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
"""
_TESTS = """\
import unittest

from median import median


class MedianTest(unittest.TestCase):
    def test_unsorted(self):
        self.assertEqual(median([9, 1, 5]), 5)

    def test_even_count(self):
        self.assertEqual(median([1, 2, 3, 4]), 2.5)
"""


def write_demo(folder: Path) -> Path:
    """Write the demo's plan and tasks into a folder, and return the plan's path."""
    files = {
        "plan.toml": _PLAN.replace("PYTHON", json.dumps(sys.executable, ensure_ascii=False)),
        "fix-tests/repo/median.py": _BROKEN,
        "fix-tests/repo/test_median.py": _TESTS,
        "fix-tests/hidden/test_median.py": _TESTS,
        "fix-tests/solved/median.py": _SOLVED,
        "read-log/repo/access.log": "".join(f"GET /items/{n} {503 if n % 13 == 0 else 200}\n" for n in range(1, 301)),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder / "plan.toml"
