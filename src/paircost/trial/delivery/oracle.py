"""Laying an oracle over an agent's work."""

import os
from pathlib import Path

from paircost.trial.delivery import rust_tests
from paircost.trial.delivery.mixed_files import text_of
from paircost.util.file_trees import overlay_tree, remove
from paircost.util.files import walk

INLINE_TESTS = ".paircost-tests"  # `lib.rs.paircost-tests` holds the tests that take the place of those in `lib.rs`


def add_oracle(oracle: Path, work: Path) -> None:
    """Copy the oracle's files over the work, and put its inline tests into the work's Rust files."""
    overlay_tree(oracle, work)
    for name, _status in walk(oracle):
        if name.endswith(f".rs{INLINE_TESTS}"):
            source, tests = work / name.removesuffix(INLINE_TESTS), text_of(oracle / name) or ""
            text = text_of(source)
            for path in (source, work / name):
                remove(path)
            # A link, or a file that is missing, must not be a way around its tests.
            if text is not None:
                source.write_bytes(os.fsencode(rust_tests.restore(tests, text, only=True)))
