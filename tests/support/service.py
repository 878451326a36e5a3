"""A stand-in for a service, which counts its requests."""

import shlex
import sys

PYTHON = f"{shlex.quote(sys.executable)} -IS"
COUNTER = """\
import itertools, os, socket, sys
if os.path.exists("poison"):
    sys.exit("cannot read poison")
server = socket.create_server(("127.0.0.1", int(os.environ["PORT"])))
if "--daemon" in sys.argv and os.fork():
    sys.exit()
for number in itertools.count(int(open(sys.argv[1]).read())):
    with server.accept()[0] as client:
        client.send(b"%d" % number)
"""
ASK = 'import os, socket; print(int(socket.create_connection(("127.0.0.1", int(os.environ["PORT"]))).recv(9)))'


def use_counter(project, port="$PAIRCOST_SERVICE_PORT", flags="", **changes):
    """`ready` takes the number 10, so whoever is next gets 11 from a clean service."""
    project.write("counter.py", COUNTER)
    project.write("start.txt", "10")
    ask = f"{PYTHON} -c {shlex.quote(ASK)}"
    service = {"name": "db", "run": f"{PYTHON} counter.py start.txt {flags}", "ready": ask, "env": {"PORT": port}}
    gates = [
        {"name": "clean", "run": f'test "$({ask})" = 11'},
        {"name": "same", "run": f'test "$({ask})" = 12 && test "$(cat done.txt)" = 11'},
    ]
    project.agent(f"call(); os.system({ask + ' > done.txt'!r})")
    project.plan(workloads={"fix": {"services": [service | changes], "gates": gates, "solution": "echo 11 >done.txt"}})
