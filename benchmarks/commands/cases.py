"""What is timed. A case makes its input in an empty folder, and gives the arguments for Python."""

import json
import os
import sys
from collections.abc import Callable
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from typing import NamedTuple

from peers.measure import measure

from commands import inputs

_ROWS = "import csv, sys, paircost; trials = paircost.from_rows(csv.DictReader(open(sys.argv[1])))"
_LOAD = "import sys, paircost; trials = paircost.load(sys.argv[1])"
_PAIRS = 50  # in the small results folder


class Case(NamedTuple):
    name: str
    arguments: Callable
    size: int = 0  # of the small input; 0 where the command takes none
    unit: str = ""


def python(arguments, folder):
    """Runs it with a fresh home and a made-up key, and gives what it used."""
    (home := folder / "home").mkdir(exist_ok=True)
    env = {"PATH": os.environ["PATH"], "HOME": home, "TMPDIR": folder.parent, "OPENAI_API_KEY": "made-up"}
    return measure([sys.executable, *arguments], folder, env)


def paircost(*words):
    return ["-m", "paircost", *words]


def first_rehearsal(folder, _size):
    python(paircost("init", folder), folder)
    return paircost("run", folder, "--rehearse")


def amend(folder, tasks):
    python(paircost("lock", plan := inputs.plan(folder, tasks)), folder)
    plan.write_text(plan.read_text().replace("Write", "Make"))
    return paircost("amend", plan, "--reason", "A clearer prompt")


def run(folder, pairs):
    """Its results stay for the later cases of the same size."""
    shared = _shared(folder, pairs)
    return paircost("run", inputs.plan(shared, pairs), "--rehearse", "--out", shared / "results")


def show(folder, pairs):
    path = results(folder, pairs)
    return paircost("show", path, min(path.glob("trials/*")).name)


def results(folder, pairs):
    if not (path := _shared(folder, pairs) / "results").exists():
        python(run(folder, pairs), folder)
    return path


def publish(folder, pairs):
    return paircost("publish", results(folder, pairs), _shared(folder, pairs) / "bundle")


def bundle(folder, pairs):
    if not (path := _shared(folder, pairs) / "bundle").exists():
        python(publish(folder, pairs), folder)
    return path


def _shared(folder, pairs):
    return folder.with_name(f"study-{pairs}")


def meter(folder, calls):
    options = ["--upstream", _provider(), "--key-env", "OPENAI_API_KEY"]
    return paircost("meter", *options, "--", "sh", "-c", inputs.calling("gpt-5-mini", calls))


class _Provider(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        usage = {"prompt_tokens": 900, "completion_tokens": 40}
        self.wfile.write(json.dumps({"model": "gpt-5-mini", "choices": [], "usage": usage}).encode())

    def log_message(self, *_parts):
        pass


@cache
def _provider():
    server = HTTPServer(("127.0.0.1", 0), _Provider)
    Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def on(make, command, *options):
    return lambda folder, size: paircost(command, make(folder, size), *options)


def script(make, code):
    return lambda folder, size: ["-c", code, make(folder, size)]


FLOOR = Case("floor: Python's own start", lambda *_: ["-c", ""])
CASES = [
    Case("--help", lambda *_: paircost("--help")),
    Case("schema", lambda *_: paircost("schema")),
    Case("demo", lambda *_: paircost("demo")),
    Case("init", lambda *_: paircost("init")),
    Case("run, the plan of init", first_rehearsal),
    Case("check", on(inputs.plan, "check"), 10, "tasks"),
    Case("lock", on(inputs.plan, "lock"), 1_000, "tasks"),
    Case("amend", amend, 1_000, "tasks"),
    Case("run", run, _PAIRS, "pairs"),
    Case("grind", on(lambda folder, n: inputs.plan(folder, n, "[grind]"), "grind", "--rehearse"), 8, "tasks"),
    Case("report, results", on(results, "report", "--html", "report.html"), _PAIRS, "pairs"),
    Case("trials, results", on(results, "trials", "--json"), _PAIRS, "pairs"),
    Case("spend, results", on(results, "spend", "--html", "spend.html"), _PAIRS, "pairs"),
    Case("show", show, _PAIRS, "pairs"),
    Case("publish", publish, _PAIRS, "pairs"),
    Case("verify", on(bundle, "verify"), _PAIRS, "pairs"),
    Case("report, bundle", on(bundle, "report"), _PAIRS, "pairs"),
    Case("score", on(results, "score"), _PAIRS, "pairs"),
    Case("report, CSV", on(inputs.table, "report"), 10_000, "pairs"),
    Case("report, JSON Lines", on(inputs.json_lines, "report"), 10_000, "pairs"),
    Case("report, Harbor", on(inputs.harbor, "report"), 500, "pairs"),
    Case("report, Inspect", on(inputs.inspect, "report"), 2_000, "pairs"),
    Case("report, promptfoo", on(inputs.promptfoo, "report"), 2_000, "pairs"),
    Case("trials, CSV", on(inputs.table, "trials", "--csv"), 10_000, "pairs"),
    Case("ladder, 6 arms", on(lambda at, n: inputs.table(at, n, 6), "ladder", "--features", "lines"), 1_000, "tasks"),
    Case("ladder, 500 tasks", on(lambda at, n: inputs.table(at, 500, n), "ladder", "--features", "lines"), 6, "arms"),
    Case("ladder, by a label", on(inputs.table, "ladder", "--features", "module"), 1_000, "tasks"),
    Case("tasks", on(inputs.history, "tasks", "--test", "sh {tests}", "--no-sandbox"), 3, "tasks"),
    Case("meter", meter, 300, "calls"),
    Case("Python load", script(inputs.table, _LOAD), 10_000, "pairs"),
    Case("Python from_rows", script(inputs.table, _ROWS), 10_000, "pairs"),
    Case("Python compare", script(inputs.table, f"{_LOAD}; paircost.compare(trials)"), 10_000, "pairs"),
    Case("Python to_html", script(inputs.table, f"{_LOAD}; paircost.compare(trials).to_html()"), 10_000, "pairs"),
]
