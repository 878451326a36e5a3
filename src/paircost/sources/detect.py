"""What kind of source a path is, if it is no results folder."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from paircost.errors import BadInputError
from paircost.record.folder import ResultsFolder
from paircost.sources.bundle.files import is_bundle
from paircost.sources.bundle.layout import BundleFolder
from paircost.sources.harnesses import harbor, inspect_ai, promptfoo
from paircost.sources.harnesses.documents import parse_json
from paircost.sources.harnesses.trials import ForeignResults
from paircost.sources.headers import expected_headers
from paircost.sources.options import SourceOptions
from paircost.tabular.files import as_text, read_bytes
from paircost.tabular.reader import parse_table
from paircost.tabular.table import Table

Source = BundleFolder | Table | ForeignResults

_HARBOR_RESULT = "result.json"
_OBJECT_START = re.compile(r"\s*\{")


def open_source(path: Path, options: SourceOptions) -> list[Source]:
    """One source, or several for a folder of jobs or logs."""
    if not path.is_dir():
        return [_open_file(path, options)]
    if is_bundle(bundle := BundleFolder(path)):
        return [bundle]
    sources = list(_harness_folder(path, options))
    if not sources:
        record = ResultsFolder(path).record.name
        raise BadInputError(f"{path} holds no {record}, bundle, Harbor job or Inspect log. For tables, name the files.")
    return sources


def _harness_folder(path: Path, options: SourceOptions) -> Iterator[Source]:
    if (path / _HARBOR_RESULT).is_file():
        yield _open_file(path / _HARBOR_RESULT, options)
    elif _has_harbor_trials(path):
        yield _harbor_job(path, options)
    else:
        jobs = sorted({found.parent.parent for found in path.glob(f"*/*/{_HARBOR_RESULT}")})
        yield from (_harbor_job(job, options) for job in jobs if _has_harbor_trials(job))
        for file in sorted(path.iterdir()):
            if file.suffix.lower() == ".eval":
                yield _open_file(file, options)
            elif file.suffix.lower() == ".json" and inspect_ai.is_log(document := _document(file)):
                yield inspect_ai.read_inspect(file, document, options.columns.get("success"))


def _has_harbor_trials(path: Path) -> bool:
    return any(harbor.is_trial(_document(found)) for found in path.glob(f"*/{_HARBOR_RESULT}"))


def _harbor_job(path: Path, options: SourceOptions) -> ForeignResults:
    files = sorted([*path.glob(_HARBOR_RESULT), *path.glob(f"*/{_HARBOR_RESULT}")])
    documents = ((file, _document(file)) for file in files)
    return harbor.read_harbor(path.resolve().name, documents, options.columns.get("success"))


def _document(path: Path) -> Any:
    return parse_json(read_bytes(path), path)


def _open_file(path: Path, options: SourceOptions) -> Source:
    score = options.columns.get("success")
    if path == (bundle := BundleFolder(path.parent)).manifest and is_bundle(bundle):
        return bundle
    if path.suffix.lower() == ".eval":
        return inspect_ai.read_inspect(path, inspect_ai.unpack(path), score)
    content = read_bytes(path)
    document = _only_object(content, path)
    if inspect_ai.is_log(document):
        return inspect_ai.read_inspect(path, document, score)
    if promptfoo.is_output(document):
        return promptfoo.read_promptfoo(path, document)
    if harbor.is_trial(document):
        return harbor.read_harbor(path.resolve().parent.name, [(path, document)], score)
    if harbor.is_job(document):
        return _harbor_job(path.parent, options)
    return parse_table(content, path, expected_headers(options.columns))


def _only_object(content: bytes, path: Path) -> Any:
    """The file's JSON, if that is one object. Anything else, broken JSON too, is the table reader's to explain."""
    with suppress(BadInputError):
        with as_text(content, path) as text:
            is_object = _OBJECT_START.match(text.read(1000))
        if is_object:
            return parse_json(content, path)
    return None
