"""One frame from whatever the user names."""

from collections.abc import Sequence
from pathlib import Path

from paircost.sources.folder import read_folder
from paircost.sources.frame import TrialFrame
from paircost.sources.options import SourceOptions
from paircost.sources.table import read_table

_DEFAULTS = SourceOptions()


def load_sources(paths: Sequence[Path], options: SourceOptions = _DEFAULTS) -> TrialFrame:
    (path,) = paths
    return read_folder(path, options) if path.is_dir() else read_table(path, options)
