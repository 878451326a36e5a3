"""A stand-in gateway on loopback, and its four hooks: setup, teardown, ledger and deployed.

It saves tokens by cutting each tool's description to its first paragraph, and it makes one hidden call for each
session. Each tenant is a process of its own, with a folder that holds its ledger.
"""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

VERSION = "stand-in-1"
PROVIDER = os.environ.get("PAIRCOST_REHEARSAL_URL", "https://api.anthropic.com")
HIDDEN_MODEL = "claude-haiku-4-5"
PASSED_ON = ("x-api-key", "authorization", "anthropic-version", "anthropic-beta", "content-type")


class Gateway(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        for tool in request.get("tools", ()):
            if "description" in tool:
                tool["description"] = tool["description"].split("\n\n")[0]
        if not self.ledger().exists():
            title = [{"role": "user", "content": "Give this coding session a title."}]
            self.forward("/v1/messages", {"model": HIDDEN_MODEL, "max_tokens": 20, "messages": title})
        reply, body = self.forward(self.path, request)
        self.send_response(reply.status)
        self.send_header("content-type", reply.headers["content-type"])
        self.end_headers()
        self.wfile.write(body)

    def forward(self, path, request):
        headers = {name: self.headers[name] for name in PASSED_ON if name in self.headers}
        try:
            reply = urlopen(Request(PROVIDER + path, json.dumps(request).encode(), headers))
        except HTTPError as error:
            return error, error.read()
        body = reply.read()
        usage = {}
        for event in map(json.loads, re.findall(rb"^data: (.*)", body, re.MULTILINE) or [body]):
            usage |= event.get("message", event).get("usage", {})
        if usage:
            writes = usage.get("cache_creation") or {}
            call = {
                "model": request["model"],
                "input": usage["input_tokens"],
                "output": usage["output_tokens"],
                "cache_read": usage.get("cache_read_input_tokens"),
                "cache_write_5m": writes.get("ephemeral_5m_input_tokens"),
                "cache_write_1h": writes.get("ephemeral_1h_input_tokens"),
            }
            with self.ledger().open("a") as ledger:
                print(json.dumps(call), file=ledger)
        return reply, body

    def ledger(self):
        return ledger_of(self.server.tenant, self.headers["x-claude-code-session-id"])


def folder_of(tenant):
    return Path(tempfile.gettempdir()) / tenant


def ledger_of(tenant, session):
    return folder_of(tenant) / f"{hashlib.sha256(session.encode()).hexdigest()}.jsonl"


def serve():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Gateway)
    server.tenant = sys.argv[2]
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    while folder_of(server.tenant).exists():
        time.sleep(0.2)


def setup():
    tenant = Path(tempfile.mkdtemp(prefix=f"disposable-{os.environ['PAIRCOST_WORKLOAD']}-")).name
    command = [sys.executable, __file__, "serve", tenant]
    server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True)
    upstream = f"http://127.0.0.1:{int(server.stdout.readline())}"
    print(json.dumps({"tenant": tenant, "headers": {"x-tenant": tenant}, "upstream": upstream}))


def teardown():
    shutil.rmtree(folder_of(os.environ["PAIRCOST_TENANT"]), ignore_errors=True)


def ledger():
    for session in os.environ["PAIRCOST_SESSIONS"].split(","):
        with suppress(FileNotFoundError):
            print(ledger_of(os.environ["PAIRCOST_TENANT"], session).read_text(), end="")


def deployed():
    print(VERSION)
    print("deployment", hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12])


if __name__ == "__main__":
    {job.__name__: job for job in (serve, setup, teardown, ledger, deployed)}[sys.argv[1]]()
