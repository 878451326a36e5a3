"""The one trial that every harness runs: a copy of 20 small files, a command that calls the model, and a check."""

import json
import shlex

from meter_servers import MODELS

_FILES = 20
_CHECK = "grep -q end_turn reply.json"
_SOCKET_INSIDE = "/run/provider"
_REQUEST = {"model": MODELS["anthropic"], "max_tokens": 100, "messages": [{"role": "user", "content": "Say done."}]}
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc")


def write_fixture(folder):
    folder.mkdir(parents=True)
    for number in range(_FILES):
        (folder / f"module_{number}.py").write_text(f"def value_{number}():\n    return {number}\n" * 30)
    return folder


def _model_call(*options):
    headers = """-H "x-api-key: $ANTHROPIC_API_KEY" -H 'content-type: application/json'"""
    curl = shlex.join(["curl", "-fsS", "-o", "reply.json", "-d", json.dumps(_REQUEST), *options])
    return f'{curl} {headers} "$ANTHROPIC_BASE_URL/v1/messages"'


def shell_lines(confined, provider_socket):
    """The command and the check, each inside bubblewrap if `confined`."""
    if not confined:
        return _model_call(), _CHECK
    # With a network of its own, the command reaches the provider through a socket file.
    door = f"--ro-bind {shlex.quote(str(provider_socket))} {_SOCKET_INSIDE}"
    return _confined(_model_call("--unix-socket", _SOCKET_INSIDE), door), _confined(_CHECK)


def _confined(line, mounts=""):
    system = " ".join(f"--ro-bind-try {folder} {folder}" for folder in _SYSTEM)
    return (
        f"exec bwrap --unshare-all --unshare-user --cap-drop ALL --die-with-parent --new-session {system} {mounts} "
        f"--dev /dev --proc /proc --tmpfs /tmp --bind . /work --chdir /work --remount-ro / sh -c {shlex.quote(line)}"
    )
