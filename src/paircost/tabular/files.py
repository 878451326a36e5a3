"""A file's bytes and text."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from paircost.errors import BadInputError

MOST_BYTES = 2**30


def read_bytes(path: Path) -> bytes:
    """Read once, so that a pipe will do as well as a file."""
    try:
        with path.open("rb") as file:
            most = -1 if path.is_file() else MOST_BYTES + 1  # a bounded read first sets aside that much memory
            if path.stat().st_size <= MOST_BYTES and len(content := file.read(most)) <= MOST_BYTES:
                return content
    except OSError as error:
        raise BadInputError(f"Cannot read {path}: {error.strerror}.") from error
    raise BadInputError(f"{path} is larger than 1 GiB, the most that paircost reads. Leave out columns of long text.")


@contextmanager
def as_text(content: bytes, path: Path) -> Iterator[TextIO]:
    try:
        yield io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content), newline="")
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end + 20].decode("ascii", "replace")
        raise BadInputError(
            f'{path} is not UTF-8 or UTF-16 text, near {near!r}. Save it as UTF-8 (in Excel, "CSV UTF-8").'
        ) from error
