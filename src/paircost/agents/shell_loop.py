"""The built-in agent's program. It runs on its own in the trial, so it uses the standard library alone."""

import http.client
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

MOST_CALLS = 200
COMMAND_TIMEOUT_S = 300
LONGEST_OUTPUT_BYTES = 16_000
RETRY_DELAYS_S = (0.5, 1, 2, 4, 8)
OUTPUT_LIMITS = {"max_tokens", "max_completion_tokens"}
ABOUT_THE_LIMIT = re.compile(rb"max_(?:completion_|new_)?tokens|in the (?:completion|output)")

SYSTEM_PROMPT = (
    "You are a coding agent, working alone in the current directory. Use the bash tool to read files, change them "
    "and check your work. Each command starts in a new shell. When the task is done, reply without calling the "
    "tool: that reply is your final answer."
)
BASH_TOOL = {
    "type": "function",
    "function": {
        "name": "bash",
        "description": "Run a shell command, and return its output and exit status.",
        "parameters": {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
    },
}

Message = dict[str, Any]


def main() -> None:
    job = json.load(sys.stdin)
    history = Path.home() / "conversation.jsonl"
    messages = [json.loads(line) for line in history.read_text().splitlines()] if history.exists() else []

    def add(message: Message) -> None:
        messages.append(message)
        with history.open("a") as kept:
            for destination in (kept, sys.stdout):
                print(json.dumps(message), file=destination, flush=True)

    if not messages:
        add({"role": "system", "content": f"{SYSTEM_PROMPT}\n\n{job['instructions']}".strip()})
    add({"role": "user", "content": job["prompt"]})
    request = {"model": job["model"], "messages": messages, "tools": [BASH_TOOL]} | job["limit"]
    if job["effort"]:
        request["reasoning_effort"] = job["effort"]
    for _ in range(MOST_CALLS):
        reply = complete(request)
        add(reply)
        if not reply.get("tool_calls"):
            return
        for call in reply["tool_calls"]:
            add({"role": "tool", "tool_call_id": call.get("id"), "content": run_tool(call)})
    sys.exit(f"Stopped after {MOST_CALLS} model calls.")


def complete(request: Message) -> Message:
    """Return the model's next message, trying again after a 5xx or a lost connection."""
    url = urlsplit(os.environ["OPENAI_BASE_URL"])
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "Content-Type": "application/json"}
    for delay_s in (0, *RETRY_DELAYS_S):
        time.sleep(delay_s)
        connection = http.client.HTTPConnection(url.netloc)
        try:
            connection.request("POST", f"{url.path}/chat/completions", json.dumps(request), headers)
            response = connection.getresponse()
            body = response.read()
            fault = f"{response.status} {body[:500]!r}"
            if response.status == 200:
                message = json.loads(body)["choices"][0]["message"]
                # Sent back whole, since some providers need their reasoning fields again; but some refuse nulls.
                return {"role": "assistant", "content": ""} | {key: value for key, value in message.items() if value}
            limits = request.keys() & OUTPUT_LIMITS
            if response.status in (400, 422) and limits and ABOUT_THE_LIMIT.search(body):
                del request[limits.pop()]  # the model has a lower one, or its context has less room left
                return complete(request)
            if response.status < 500:
                break
        except (OSError, http.client.HTTPException, ValueError, LookupError, TypeError) as error:
            fault = repr(error)
        finally:
            connection.close()
    sys.exit(f"The model call failed: {fault}")


def run_tool(call: Message) -> str:
    try:
        arguments = call["function"]["arguments"]
        command = (json.loads(arguments) if isinstance(arguments, str) else arguments)["command"]
        return run_command(command)
    except (ValueError, LookupError, TypeError, OSError) as error:
        return f'Not run ({error!r}). Call bash with a JSON object such as {{"command": "ls"}}.'


def run_command(command: str) -> str:
    # To a file, not a pipe, so that a server left in the background does not hold the agent up.
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            [shutil.which("bash") or "/bin/sh", "-c", command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            ending = f"exit status {process.wait(COMMAND_TIMEOUT_S)}"
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            ending = f"stopped after {COMMAND_TIMEOUT_S} seconds"
        half = LONGEST_OUTPUT_BYTES // 2
        size = output.seek(0, os.SEEK_END)
        output.seek(0)
        shown = output.read(half)
        if size > LONGEST_OUTPUT_BYTES:
            shown += f"\n[{size - LONGEST_OUTPUT_BYTES} bytes left out]\n".encode()
            output.seek(size - half)
        return f"{(shown + output.read(half)).decode(errors='replace')}\n[{ending}]"


if __name__ == "__main__":
    main()
