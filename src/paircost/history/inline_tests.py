"""The part of an oracle that goes inside Rust's source files."""

import re
from pathlib import PurePosixPath

from paircost.history.commits import Commit, History
from paircost.history.roles import FileSplit
from paircost.trial.delivery import rust_tests

_NEEDS = "#[cfg(test)]\nmod needs_{0} {{\n    #[allow(unused_imports)]\n    use super::{0};\n}}\n"


def inline_tests(history: History, commit: Commit, split: FileSplit) -> dict[str, str]:
    """Return the tests for each file that gets the commit's.

    The tests of a module that is not declared never run. So each file above it gets a test that needs the next.
    """
    tests = {change.path: change.after for change in split.inline_tests}
    waiting = list(tests)
    while waiting:
        path = PurePosixPath(waiting.pop())
        module = path.parent if path.name == "mod.rs" else path.with_suffix("")
        places = {f"{module.parent}.rs", *(str(module.parent / name) for name in ("lib.rs", "main.rs", "mod.rs"))}
        for parent, text in history.read(commit.id, places.__contains__).items():
            found = re.search(rf"(?m)^((?:#\[.*\]\s*)*)(?:pub\S* )?mod {re.escape(module.name)};", text)
            if found and "cfg" not in found[1]:
                if parent not in tests:
                    tests[parent] = rust_tests.split(text)[1]
                    waiting.append(parent)
                tests[parent] += _NEEDS.format(module.name)
    return tests
