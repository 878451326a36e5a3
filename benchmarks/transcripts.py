"""What a transcript adds to the meter's CPU on paced streams, and its size after 200 calls. Linux only."""

import argparse
import http.client
import json
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from meter_servers import MODELS, PATHS
from meter_speed import start
from offline import go_offline
from simulated_costs import Targets

from paircost.record.transcript import read_transcript

CALLS = 200
MOST_ADDED = 0.10
MOST_TIMES_THE_LAST_REQUEST = 2
CODE = Path(argparse.__file__).read_text()


def ask(meter, api, body):
    """Returns the text of the reply, and the meter's CPU seconds for the call."""
    before = meter.cpu_s()
    with closing(http.client.HTTPConnection(meter.url.removeprefix("http://"))) as connection:
        connection.request("POST", PATHS[api], body, {"Authorization": f"Bearer {meter.key}"})
        lines = connection.getresponse().read().splitlines()
        connection.request("GET", "/")  # refused at once, but only after the work that follows a reply
        connection.getresponse().read()
    events = [json.loads(line[5:]) for line in lines if line.startswith(b"data: {")]
    deltas = [choice.get("delta", {}) for event in events for choice in event.get("choices", [event])]
    return "".join(delta.get("text") or delta.get("content") or "" for delta in deltas), meter.cpu_s() - before


def converse(meters, api, calls):
    """One conversation through both meters in turn. Returns each call's CPU in each, and the last request's size."""
    tools = [{"name": f"tool{number}", "description": CODE[2000 * number :][:2000]} for number in range(15)]
    request = {"model": MODELS[api], "max_tokens": 1000, "stream": True, "tools": tools}
    request |= {"stream_options": {"include_usage": True}} if api == "chat" else {}
    messages, cpu = [{"role": "user", "content": f"{CODE[-15_000:]} deliver:paced-anew"}], []
    for number in range(calls):
        body = json.dumps(request | {"messages": messages}).encode()
        answers = {name: ask(meters[name], api, body) for name in sorted(meters, reverse=number % 2)}
        cpu.append((answers["without"][1], answers["with"][1]))
        result = CODE[300 * number :][:1500]
        messages += [{"role": "assistant", "content": answers["with"][0]}, {"role": "user", "content": result}]
    return cpu, len(body)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="20 calls; checks the size, not the time")
    quick = parser.parse_args().quick
    go_offline()
    targets, calls = Targets(), 20 if quick else CALLS
    for api in MODELS:
        with TemporaryDirectory() as home, ExitStack() as stack:
            url, path = start(stack, home, "provider").url, Path(home, "transcript.jsonl")
            meters = {"without": start(stack, home, "meter", url, "a.db")}
            meters["with"] = start(stack, home, "meter", url, "b.db", str(path))
            cpu, last_bytes = converse(meters, api, calls)
            kept, size = len(read_transcript(path).exchanges), path.stat().st_size
        without, added = median(each[0] for each in cpu), median(each[1] / each[0] - 1 for each in cpu)
        text = f"{api}: a call takes {1000 * without:.1f} ms of CPU, and {added:+.1%} with a transcript"
        if not quick:
            targets.check(added < MOST_ADDED, f"{text}; target under {MOST_ADDED:.0%}")
        text = f"{api}: {kept} calls kept in {size:,} bytes, {size / last_bytes:.2f} times the last request"
        targets.check(kept == calls and size <= MOST_TIMES_THE_LAST_REQUEST * last_bytes, text)
    targets.finish()


if __name__ == "__main__":
    main()
