import csv
import json

import pytest
from typer.testing import CliRunner

from paircost.cli import app


@pytest.fixture
def command(tmp_path):
    """Runs a command on a table of these rows, and gives its JSON, or with `text` its words."""

    def run(name, rows, *options, text=False):
        path = tmp_path / "trials.csv"
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
            writer.writeheader()
            writer.writerows(rows)
        words = [name, str(path), *map(str, options), *([] if text else ["--json"])]
        printed = CliRunner().invoke(app, words, catch_exceptions=False).stdout
        return " ".join(printed.split()) if text else json.loads(printed)

    return run
