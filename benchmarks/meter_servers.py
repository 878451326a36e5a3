"""A simulated call, and the servers that meter_speed.py times it on: a provider, a bare relay and the meter."""

import asyncio
import json
import sys
import time
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import aiohttp
from aiohttp import web

MODELS = {"anthropic": "claude-sonnet-4-6", "chat": "gpt-5"}
PATHS = {"anthropic": "/v1/messages", "chat": "/v1/chat/completions"}
KEY = "sk-made-up-key-0123456789"
USAGE = {"input": 500, "cache_read": 24_500, "output": 800}
EVENTS = 200
LONG_REPLY_BYTES = 50_000_000
PACE_S = 0.0002


def events(api, text="a few more words "):
    if api == "chat":
        head = {"id": "c1", "object": "chat.completion.chunk", "created": 1, "model": MODELS[api], "usage": None}
        deltas = [({"content": text}, None)] * (EVENTS - 3) + [({}, "stop")]
        chunks = [head | {"choices": [{"index": 0, "delta": delta, "finish_reason": end}]} for delta, end in deltas]
        usage = {"prompt_tokens": 25_000, "completion_tokens": 800, "total_tokens": 25_800}
        chunks.append(head | {"choices": [], "usage": usage})
        return [f"data: {json.dumps(chunk)}\n\n".encode() for chunk in chunks] + [b"data: [DONE]\n\n"]
    usage = {"input_tokens": USAGE["input"], "cache_read_input_tokens": USAGE["cache_read"], "output_tokens": 1}
    message = {"id": "m1", "type": "message", "role": "assistant", "model": MODELS[api], "content": [], "usage": usage}
    chunks = [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *[{"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}}] * (EVENTS - 5),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": USAGE["output"]}},
        {"type": "message_stop"},
    ]
    return [f"event: {chunk['type']}\ndata: {json.dumps(chunk)}\n\n".encode() for chunk in chunks]


def request(api, delivery):
    """100 KB of source code in 100 turns."""
    code = Path(json.decoder.__file__).read_text()
    turns = [{"role": ("user", "assistant")[turn % 2], "content": code[turn * 100 :][:930]} for turn in range(100)]
    options = {"stream_options": {"include_usage": True}} if api == "chat" else {}
    messages = [*turns, {"role": "user", "content": f"deliver:{delivery}"}]
    return json.dumps(
        {"model": MODELS[api], "max_tokens": 1000, "stream": True, "messages": messages} | options
    ).encode()


async def provider():
    """A word at the start of the prompt says how the reply is delivered."""
    replies = {path: events(api) for api, path in PATHS.items()}

    async def handle(request):
        if request.path not in replies:
            return web.Response(status=404)
        asked, pieces, kind = await request.read(), replies[request.path], "text/event-stream"
        if b"deliver:whole" in asked:
            pieces = [b"".join(pieces)]
        elif b"deliver:paced-anew" in asked:
            pieces = events(
                next(api for api, path in PATHS.items() if path == request.path), f"{len(asked)} more words "
            )
        elif b"deliver:long-stream" in asked:
            pieces = events("anthropic", "x" * (LONG_REPLY_BYTES // (EVENTS - 5)))
        elif b"deliver:long-plain" in asked:
            usage = {"input_tokens": 25_000, "output_tokens": 800}
            document = {"type": "message", "content": [{"text": "x" * LONG_REPLY_BYTES}], "usage": usage}
            pieces, kind = [json.dumps(document).encode()], "application/json"
        paced = b"deliver:paced" in asked
        reply = web.StreamResponse(headers={"Content-Type": kind})
        await reply.prepare(request)
        with suppress(ConnectionError):  # LiteLLM hangs up on [DONE]
            for piece in pieces:
                if paced:
                    time.sleep(PACE_S)  # the event loop's own timers are no finer than a millisecond
                await reply.write(piece)
        return reply

    await serve(handle)


async def relay(upstream):
    async def handle(request):
        headers = {name: value for name, value in request.headers.items() if name.lower() != "host"}
        async with session.post(upstream + request.path, data=await request.read(), headers=headers) as answer:
            reply = web.StreamResponse(status=answer.status, headers={"Content-Type": answer.content_type})
            await reply.prepare(request)
            async for data in answer.content.iter_any():
                await reply.write(data)
            return reply

    async with aiohttp.ClientSession(auto_decompress=False) as session:
        await serve(handle)


async def meter(upstream, record, transcript=None):
    """As in a run: list prices, a cap and the SQLite record. Each line of input ends a trial and starts another."""
    from datetime import date

    from paircost.meter.budget import Budget
    from paircost.meter.call_log import LocalCallLog
    from paircost.meter.pricer import CallPricer
    from paircost.meter.routes import DEFAULT_UPSTREAMS, Route
    from paircost.meter.server import running_meter
    from paircost.meter.session import TrialSession
    from paircost.pricing.book import PriceBook
    from paircost.pricing.library import list_price
    from paircost.record.store import Store

    prices = PriceBook({model: list_price(model, date.today()) for model in MODELS.values()})
    with Store(Path(record), writable=True) as store:
        async with running_meter(CallPricer(prices, LocalCallLog(Budget(Decimal(10**6)), store.save))) as running:
            print(running.url, flush=True)
            while True:
                routes = dict.fromkeys(DEFAULT_UPSTREAMS, Route(upstream, KEY, ("KEY",)))
                running.connect(line := TrialSession("trial", routes, transcript=transcript and Path(transcript)))
                print(line.key, flush=True)
                await asyncio.to_thread(input)
                await running.disconnect(line, 10)
                if not all(call.cost_usd for call in line.calls):
                    sys.exit("A call was not priced.")


async def listen(handle, socket_file=None):
    runner = web.ServerRunner(web.Server(handle, access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    if socket_file:
        await web.UnixSite(runner, socket_file).start()
    return url


async def serve(handle):
    print(await listen(handle), flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run({"provider": provider, "relay": relay, "meter": meter}[sys.argv[1]](*sys.argv[2:]))
