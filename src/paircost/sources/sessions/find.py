"""Finding clients' logs, and reading them in an order in which a session comes before its forks."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from paircost.errors import BadInputError
from paircost.sources.conversation import Conversation
from paircost.sources.sessions import claude_code, codex
from paircost.sources.sessions.lines import UNREADABLE, LogFile, Reading, open_log

_HEAD_BYTES = (2**14, 2**22)  # the second, if the first does not show whose log it is
_CODEX = re.compile(rb'"type":\s*"(?:session_meta|turn_context|token_usage_record|response_item|event_msg)"')
_CODEX_SESSION = re.compile(rb'"id":\s*"([\w-]+)"')
_CLAUDE_CODE = re.compile(rb'"type":\s*"(?:user|assistant|system|attachment|progress)"')
_CLAUDE_SESSION = re.compile(rb'"session(?:Id|_id)":\s*"([\w-]+)"')
_PARENT = re.compile(
    rb'"(?:forkedFrom":\s*\{"sessionId|requestSessionId|forked_from_id|parent_thread_id)":\s*"([\w-]+)"'
)
_TIMESTAMP = re.compile(rb'"timestamp":\s*"([\w:.+-]+)"')


def own_log_folders(environment: Mapping[str, str]) -> list[Path]:
    """Return where the user's clients keep their logs."""
    home = Path.home()
    claude = [Path(each) for each in environment.get("CLAUDE_CONFIG_DIR", "").split(",") if each]
    codex_home = Path(environment.get("CODEX_HOME") or home / ".codex")
    folders = [folder / "projects" for folder in claude or (home / ".claude", home / ".config/claude")]
    return [*folders, codex_home / "sessions", codex_home / "archived_sessions"]


def find_logs(paths: Iterable[Path], reading: Reading) -> list[LogFile]:
    logs: dict[tuple[int, int], LogFile | None] = {}
    for path in paths:
        if path.is_dir():
            files = _files_under(path, reading)
        elif not path.is_file():
            raise BadInputError(f"{path} is no file or folder.")
        else:
            files = [path, *_files_under(path.with_suffix("") / "subagents", reading)]
        for file in files:
            try:
                status = file.stat()
                if (identity := (status.st_dev, status.st_ino)) not in logs:
                    logs[identity] = _describe(file)
            except UNREADABLE:
                reading.unreadable_files.append(file)
    return [log for log in logs.values() if log]


def read_logs(logs: Sequence[LogFile], reading: Reading) -> Iterator[Conversation]:
    """Yield the conversations one at a time. A Codex subagent's comes apart from its parent's, under the same id."""
    sessions: defaultdict[str, list[LogFile]] = defaultdict(list)
    rollouts = {log.session: log.path for log in logs if log.client == "codex"}
    parents = {log.session: log.parent for log in logs if log.parent}

    def order(log: LogFile) -> tuple[int, str, Path]:
        ancestors, session = set(), log.session
        while session in parents and session not in ancestors:
            ancestors.add(session)
            session = parents[session]
        # A fork that names no parent began later. One that does may begin with a copy of its parent's timestamps.
        return len(ancestors), log.started, log.path

    for log in sorted(logs, key=order):
        if log.client == "codex":
            yield codex.read_rollout(log, rollouts, reading)
        else:
            sessions[log.session].append(log)
    for files in sessions.values():
        yield claude_code.read_session(files, reading)


def _files_under(folder: Path, reading: Reading) -> list[Path]:
    def note(error: OSError) -> None:
        if isinstance(error, PermissionError):
            reading.unreadable_files.append(Path(error.filename))

    names = (Path(root, name) for root, _, names in os.walk(folder, onerror=note) for name in names)
    return sorted(path for path in names if path.name.endswith((".jsonl", ".jsonl.zst")) and os.path.isfile(path))


def _describe(path: Path) -> LogFile | None:
    with open_log(path, _HEAD_BYTES[0]) as file:
        head = b""
        for size in _HEAD_BYTES:
            head += file.read(size)
            started = _first(_TIMESTAMP, head) or ""
            if _CODEX.search(head):
                meta = head.partition(b"\n")[0]
                return LogFile(path, "codex", _first(_CODEX_SESSION, meta) or path.stem, started, _first(_PARENT, meta))
            parent = _first(_PARENT, head)
            own = _PARENT.sub(b"", head) if parent else head
            if _CLAUDE_CODE.search(head) and (session := _first(_CLAUDE_SESSION, own)):
                return LogFile(path, "claude-code", session, started, parent)
    # A first prompt with pictures can be longer than the head, and the session's id comes after it.
    is_log = b'"cache_read_input_tokens"' in head or (len(head) == sum(_HEAD_BYTES) and _CLAUDE_CODE.search(head))
    return LogFile(path, "claude-code", path.stem, started) if is_log else None


def _first(pattern: re.Pattern[bytes], text: bytes) -> str | None:
    return found[1].decode() if (found := pattern.search(text)) else None
