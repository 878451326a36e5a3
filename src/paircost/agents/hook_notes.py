"""For a client that reports no hook events: having each hook note how it ended, and reading those notes."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from paircost.agents.base import ClientLog
from paircost.agents.hooks import Hook, HookProof
from paircost.agents.project import text_of
from paircost.util.json_values import Json

_BEFORE_THE_MODEL = "SessionStart"
# Its standard error is kept in a file whose name holds the hook's number and its exit status.
_NOTING = """paircost_note=$(mktemp {folder}/{number}.XXXXXX); ( {command}
) 2>"$paircost_note"; set -- $?; cat "$paircost_note" >&2; mv "$paircost_note" "$paircost_note.$1"; exit $1"""


def noting_hooks(hooks: Sequence[Hook], folder: Path) -> Json:
    """Return the `hooks` table of a client's settings, with each command leaving its note in the folder."""
    folder.mkdir()
    table: Json = {}
    for number, hook in enumerate(hooks):
        handler = dict(hook.handler)
        if command := handler.get("command"):
            handler["command"] = _NOTING.format(folder=shlex.quote(str(folder)), number=number, command=command)
        table.setdefault(hook.event, []).append(
            {"hooks": [handler]} | ({"matcher": hook.matcher} if hook.matcher else {})
        )
    return table


def read_notes(proof: HookProof, folder: Path, log: ClientLog) -> None:
    """Pass the notes to the proof, as the events that Claude Code would print."""
    events = []
    for number, hook in enumerate(proof.hooks):
        for note in () if folder.is_symlink() else folder.glob(f"{number}.*.*"):  # the agent can write there
            if note.is_file() and not note.is_symlink() and (code := note.suffix[1:]).isdecimal():
                ending = {"exit_code": int(code), "outcome": "error" if int(code) else "success"}
                events.append({"hook_name": hook.event, "hook_event": hook.event, "stderr": text_of(note)} | ending)
    for event in sorted(events, key=lambda event: event["hook_event"] != _BEFORE_THE_MODEL):
        if event["hook_event"] != _BEFORE_THE_MODEL:
            proof.on_message([])
        proof.on_start(event)
        proof.on_response(event, log)
    log.load_faults += proof.faults(log)
