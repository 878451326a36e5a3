"""`paircost spend` beside ccusage and codeburn, on the same logs in the same run.

The logs are copies of some sessions, each with fresh ids, up to the size asked for. Without --sessions they are made
up, in the proportions of 273 public ones: 18 KB of log for a call, half of it never sent to the model.
"""

import argparse
import json
import math
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

from offline import go_offline
from peers.install import _install_with_npm, _node, add_cache_option

PEERS = {"ccusage": "20.0.24", "codeburn": "0.9.15"}
STOPWATCH = Path(__file__).with_name("peers") / "stopwatch.py"
_ID = re.compile(rb'"(?:id|requestId|sessionId|uuid)":"(?!toolu_)[\w-]+')


def made_up_session(number):
    rng = random.Random(number)
    session, prompt, at = f"{number:08x}-0000-4000-8000-000000000000", 25_000, datetime.now(UTC) - timedelta(days=9)
    lines = []

    def line(kind, **fields):
        common = {"isSidechain": False, "userType": "external", "cwd": f"/work/{number % 9}", "sessionId": session}
        uuid, stamp = f"{rng.getrandbits(32):08x}{session[8:]}", at.isoformat(timespec="milliseconds")[:-6] + "Z"
        record = {"parentUuid": uuid, **common, "version": "2.1.37", "type": kind, "uuid": uuid, "timestamp": stamp}
        lines.append(json.dumps(record | fields, separators=(",", ":")))

    def text(usual):
        return '\tif err := run("step"); err != nil {\n' * (1 + int(rng.expovariate(38 / usual)))

    for call in range(rng.randint(5, 130)):
        at += timedelta(seconds=rng.expovariate(1 / 60))
        result, name = text(3_000), f"toolu_{number}_{call}"
        usage = {"input_tokens": 2, "cache_creation_input_tokens": 900, "cache_read_input_tokens": prompt}
        usage |= {"cache_creation": {"ephemeral_5m_input_tokens": 900, "ephemeral_1h_input_tokens": 0}}
        usage |= {"output_tokens": 250, "service_tier": "standard"}
        tool, given = rng.choice(
            [("Read", {"file_path": f"/work/{call}.go"}), ("Bash", {"command": f"go test {call}"})]
        )
        for block in (
            {"type": "text", "text": text(1_200)},
            {"type": "tool_use", "id": name, "name": tool, "input": given},
        ):
            reply = {"model": "claude-opus-4-6", "id": f"msg_{name}", "role": "assistant", "content": [block]}
            line("assistant", message=reply | {"stop_reason": "tool_use", "usage": usage}, requestId=f"req_{name}")
        for _ in range(2):
            line("progress", data={"type": "bash_progress", "fullOutput": text(1_200)})
        content = [{"tool_use_id": name, "type": "tool_result", "content": result}]
        line("user", message={"role": "user", "content": content}, toolUseResult={"file": result + text(4_000)})
        prompt += 900
    return "\n".join([*lines, ""]).encode()


def write_logs(home, sessions, size):
    folder = home / ".claude/projects/work"
    folder.mkdir(parents=True)
    copies = math.ceil(size / sum(map(len, sessions)))
    for number, session in enumerate(sessions):
        cuts = [0, *(found.end() for found in _ID.finditer(session)), len(session)]
        between_ids = [session[start:end] for start, end in pairwise(cuts)]
        for copy in range(copies):
            (folder / f"{copy}-{number}.jsonl").write_bytes((b"%04x" % copy).join(between_ids))
    return copies * sum(map(len, sessions))


def installed(peer, cache):
    folder = cache / f"{peer}-{PEERS[peer]}"
    if not (folder / "installed").exists():
        _install_with_npm(f"{peer}@{PEERS[peer]}", folder, _node(cache))
        (folder / "installed").touch()
    return [folder / "node", folder / "node_modules/.bin" / peer]


def measure(command, home, repeats):
    """Return the run that took the least CPU time, with what it printed."""
    runs = []
    for _ in range(repeats):
        shutil.rmtree(home / ".cache", ignore_errors=True)  # codeburn's own, which a first look does not have
        timed = [sys.executable, STOPWATCH, home / "used.json", *command]
        env = {"HOME": str(home), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
        printed = subprocess.run(timed, env=env, cwd=home, stdout=subprocess.PIPE, check=True).stdout
        runs.append(json.loads((home / "used.json").read_text()) | {"printed": json.loads(printed)})
    return min(runs, key=lambda run: run["cpu_s"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=Path, metavar="DIR", help="a folder of Claude Code's session files to copy")
    parser.add_argument("--gb", type=float, default=1, help="the size of the logs. Ten times that is written too")
    parser.add_argument("--quick", action="store_true", help="20 MB, with no peers, and no target judged")
    add_cache_option(parser)
    options = parser.parse_args()
    size, repeats = (2e6, 1) if options.quick else (options.gb * 1e9, 3)
    ours = [sys.executable, "-m", "paircost", "spend", "--json"]
    commands = {"paircost": ours}
    if not options.quick:
        commands["ccusage"] = [*installed("ccusage", options.cache), "claude", "daily", "--offline", "--json"]
        commands["codeburn"] = [
            *installed("codeburn", options.cache),
            "report",
            "--from",
            "2020-01-01",
            "--format",
            "json",
        ]
    go_offline()
    if options.sessions:
        sessions = [path.read_bytes() for path in sorted(options.sessions.rglob("*.jsonl"))]
    else:
        sessions = [made_up_session(number) for number in range(2 if options.quick else 30)]
    runs = {}
    for factor, chosen in ((1, commands), (10, {"paircost, ten times": ours})):
        with tempfile.TemporaryDirectory() as home:
            size = write_logs(Path(home), sessions, size * factor)
            print(f"{size / 1e9:.2f} GB of logs")
            for name, command in chosen.items():
                run = runs[name] = measure(command, Path(home), 1 if name == "codeburn" else repeats)
                print(
                    f"{name:20} {run['cpu_s']:6.2f} s of CPU {run['wall_s']:6.2f} s {run['process_mb']:5.0f} MB",
                    flush=True,
                )
    small, large = runs["paircost"], runs["paircost, ten times"]
    assert large["printed"]["calls"] > 5 * small["printed"]["calls"] > 0
    if options.quick:
        return 0
    totals = small["printed"]["total_usd"], runs["ccusage"]["printed"]["totals"]["totalCost"]
    print(f"{small['printed']['calls']:,} calls: ${totals[0]:,.2f}, and ccusage says ${totals[1]:,.2f}")
    targets = {
        "CPU, to ccusage's": (small["cpu_s"] / runs["ccusage"]["cpu_s"], 1),
        "CPU, to codeburn's": (small["cpu_s"] / runs["codeburn"]["cpu_s"], 0.25),
        "memory, MB": (small["process_mb"], 200),
        "CPU at ten times": (large["cpu_s"] / small["cpu_s"], 10),
    }
    for name, (value, most) in targets.items():
        print(f"{name:20} {value:6.2f}, at most {most}: {'met' if value <= most else 'MISSED'}")
    return any(value > most for value, most in targets.values())


if __name__ == "__main__":
    sys.exit(main())
