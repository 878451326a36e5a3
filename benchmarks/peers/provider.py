"""The loopback provider: it answers every call at once, and counts them."""

import asyncio
import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web
from meter_servers import KEY, MODELS, PATHS

_REPLY = {
    "id": "m1",
    "type": "message",
    "role": "assistant",
    "model": MODELS["anthropic"],
    "stop_reason": "end_turn",
    "content": [{"type": "text", "text": "Done."}],
    "usage": {"input_tokens": 10, "output_tokens": 2},
}


@dataclass
class Provider:
    socket: Path
    url: str = ""
    calls: int = 0

    async def handle(self, request):
        if request.path != PATHS["anthropic"] or request.headers.get("x-api-key") != KEY:
            return web.Response(status=404)
        await request.read()
        self.calls += 1
        return web.json_response(text=json.dumps(_REPLY))

    async def listen(self):
        runner = web.ServerRunner(web.Server(self.handle, access_log=None))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        await web.UnixSite(runner, self.socket).start()


@contextmanager
def serving(socket):
    provider, loop = Provider(socket), asyncio.new_event_loop()
    loop.run_until_complete(provider.listen())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield provider
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
