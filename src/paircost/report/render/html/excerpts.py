"""What a trial left on disk, cut to size. An agent wrote these files, so no link among them is followed."""

import json
import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice, takewhile
from pathlib import Path
from typing import NamedTuple

from paircost.record.folder import LARGEST_ORIGINAL_BYTES, TrialFolder
from paircost.report.render.html.diffs import diff_lines
from paircost.util.json_values import Json, as_dict, parse_json

_MOST_FILES_READ = 8
_MOST_FILES_NAMED = 40
_MOST_PROMPTS = 8
_LONGEST_JSON = 20_000_000
_COLOURS = re.compile(r"\x1b\[[0-9;]*[mK]")


class Excerpt(NamedTuple):
    """Part of a file, with a note on what was cut or why it was not read."""

    title: str
    text: str = ""
    note: str = ""
    is_empty_file: bool = False
    is_diff: bool = False


@dataclass(frozen=True)
class Excerpts:
    """Reads one trial's files, up to `most_bytes` of each."""

    folder: TrialFolder  # under a resolved root: any link on the way to a file then shows
    most_bytes: int
    planned_prompt: str = ""
    agent: str = ""

    def prompts(self) -> Iterator[Excerpt]:
        paths = islice(takewhile(os.path.lexists, map(self.folder.stdin, count(1))), _MOST_PROMPTS)
        sent = [self._prompt(f"Follow-up {turn}" if turn else "Prompt", path) for turn, path in enumerate(paths)]
        if any(each.text for each in sent):
            yield from sent
        elif self.planned_prompt:  # a `command` agent gets its prompt in a variable, which is not recorded
            note = "as the plan has it" + ", cut short" * (len(self.planned_prompt) > self.most_bytes)
            yield Excerpt("Prompt", self.planned_prompt[: self.most_bytes], note)

    def changes(self) -> Iterator[Excerpt]:
        try:
            changes = dict(json.loads(self._read(self.folder.change_list, _LONGEST_JSON)[0]))
            names = sorted(changes, key=lambda name: (name.startswith("."), changes[name] != "modified"))
        except (OSError, ValueError, TypeError, AttributeError):
            yield Excerpt("No list of changes could be read.")
            return
        if not names:
            yield Excerpt("Nothing was changed.")
        if os.path.lexists(self.folder.patch):
            yield self.of("The delivered patch", self.folder.patch)._replace(is_diff=True)
        originals = self._json(self.folder.originals)
        for at, name in enumerate(names[:_MOST_FILES_NAMED]):
            title = f"{changes[name]} {name}"
            if changes[name] == "deleted" or at >= _MOST_FILES_READ:
                yield Excerpt(title)
            else:
                path, before = Path(f"{self.folder.changed_files}/{name}"), originals.get(name)
                yield self._diff(title, before, path) if isinstance(before, str) else self.of(title, path)
        if len(names) > _MOST_FILES_NAMED:
            yield Excerpt(f"{len(names) - _MOST_FILES_NAMED:,} more are in {self.folder.change_list.name}.")

    def gate_output(self, score_id: str, gate: str) -> Iterator[Excerpt]:
        for stream in ("stdout", "stderr"):
            excerpt = self.of(stream, self.folder.gate_output(score_id, gate, stream), ending=True)
            if not excerpt.is_empty_file:
                yield excerpt

    def of(self, title: str, path: Path, *, ending: bool = False) -> Excerpt:
        """Return the start of a file, or with `ending` its end."""
        try:
            content, size = self._read(path, self.most_bytes, ending)
        except _NotReadError as refusal:
            return Excerpt(title, note=str(refusal))
        except (OSError, ValueError):
            return Excerpt(title, note="not in the results folder")
        if b"\0" in content:
            return Excerpt(title, note=f"binary, {size:,} bytes")
        cut = f"the {'last' if ending else 'first'} {len(content):,} of {size:,} bytes" * (len(content) < size)
        text = _COLOURS.sub("", content.decode(errors="replace")).strip("\r\n")
        return Excerpt(title, text, cut if size else "empty", is_empty_file=not size)

    def _prompt(self, title: str, path: Path) -> Excerpt:
        """Return a prompt as it was sent, or as it stands within the job that `shell` is given."""
        job = self._json(path) if self.agent == "shell" else {}
        return self._cut(title, job["prompt"]) if isinstance(job.get("prompt"), str) else self.of(title, path)

    def _diff(self, title: str, before: str, path: Path) -> Excerpt:
        try:
            after, size = self._read(path, 2 * LARGEST_ORIGINAL_BYTES)
        except (OSError, ValueError):
            return self.of(title, path)
        if len(after) < size or b"\0" in after:
            return self.of(title, path)
        if lines := "\n".join(diff_lines(before, after.decode(errors="replace"))):
            return self._cut(title, lines)._replace(is_diff=True)
        return Excerpt(title, note="only its mode, line ends or encoding changed")

    def _cut(self, title: str, text: str) -> Excerpt:
        note = f"the first {self.most_bytes:,} of {len(text):,} characters" * (len(text) > self.most_bytes)
        return Excerpt(title, text[: self.most_bytes], note)

    def _json(self, path: Path) -> Json:
        try:
            return as_dict(parse_json(self._read(path, _LONGEST_JSON)[0]))
        except OSError:
            return {}

    def _read(self, path: Path, most_bytes: int, ending: bool = False) -> tuple[bytes, int]:
        if os.path.realpath(path.parent) != str(path.parent):
            raise _NotReadError("behind a link, so not read")
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            raise _NotReadError(f"a link to {path.readlink()}, not followed")
        if not stat.S_ISREG(mode):
            raise _NotReadError("a folder" if stat.S_ISDIR(mode) else "not a plain file")
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW)) as file:
            size = os.fstat(file.fileno()).st_size
            file.seek(max(size - most_bytes, 0) * ending)
            return file.read(min(most_bytes, size)), size


class _NotReadError(OSError):
    """The path is a link, is behind one, or is not a plain file."""
