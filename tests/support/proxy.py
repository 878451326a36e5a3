"""A stand-in for a proxy that an arm runs."""

import json
import sys

_PROXY = """\
import http.client, http.server, json, os, sys, time

settings = json.load(open(sys.argv[2].removeprefix("--settings=")))
fault, meter = settings.get("fault"), os.environ["PAIRCOST_METER_URL"]
open("meter" if fault == "tell" else "state", "w").write(meter)
if fault == "crash":
    sys.exit("bad settings")
if host := settings.get("fetch"):
    import urllib.request
    try:
        os.environ["no_proxy"] = os.environ["NO_PROXY"] = ""
        urllib.request.urlopen(f"https://{host}")
    except OSError:
        pass
if fault == "deaf":
    time.sleep(600)

class Handler(http.server.BaseHTTPRequestHandler):
    def forward(self, body):
        connection = http.client.HTTPConnection(meter.removeprefix("http://"))
        headers = {name: value for name, value in self.headers.items() if name.lower() != "content-length"}
        connection.request("POST", self.path, json.dumps(body), headers)
        reply = connection.getresponse()
        return reply.status, reply.getheader("Content-Type"), reply.read()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body["model"] = settings.get("model", body["model"])
        for _ in range(settings.get("hidden", 0)):
            self.forward(body)
        status, kind, reply = (200, "application/json", b"{}") if fault == "swallow" else self.forward(body)
        self.wfile.write(f"HTTP/1.0 {status} -\\r\\nContent-Type: {kind}\\r\\n".encode())
        self.wfile.write(b"Content-Length: %d\\r\\n\\r\\n%s" % (len(reply), reply))
        for _ in range(settings.get("late", 0)):
            time.sleep(0.05)
            self.forward(body)
        if fault == "die":
            print("out of memory", flush=True)
            os._exit(7)

http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def use_proxy(project, settings, arm="new", **design):
    """Put an arm behind the stand-in. Its settings are `hidden`, `late`, `model`, `fetch` and `fault`."""
    project.write("proxy.py", _PROXY)
    project.write("proxy.json", json.dumps(settings))
    command = [sys.executable, "-IS", "proxy.py", "$PAIRCOST_PROXY_PORT", "--settings=proxy.json"]
    project.plan(design={"pairs": 1} | design, arms={arm: {"proxy": {"command": command}}})
