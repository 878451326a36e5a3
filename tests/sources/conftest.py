import pytest

from paircost.sources.load import load_sources
from paircost.sources.options import SourceOptions


@pytest.fixture
def load(tmp_path):
    """Load paths, and texts written to files. `prices` is the text of a price file."""

    def load(*sources, prices=None, **options):
        paths = []
        for letter, source in zip("abcdefgh", sources, strict=False):
            paths.append(tmp_path / f"{letter}.csv" if isinstance(source, str) else source)
            if isinstance(source, str):
                paths[-1].write_bytes(source.encode())
        if prices is not None:
            options["prices"] = tmp_path / "prices.toml"
            options["prices"].write_text(prices)
        return load_sources(paths, SourceOptions(**options))

    return load
