"""The loopback provider: it answers every call at once, and counts them."""

import asyncio
import threading
from contextlib import contextmanager

from aiohttp import web
from meter_servers import KEY, MODELS, PATHS, listen

_REPLY = {
    "id": "m1",
    "type": "message",
    "role": "assistant",
    "model": MODELS["anthropic"],
    "stop_reason": "end_turn",
    "content": [{"type": "text", "text": "Done."}],
    "usage": {"input_tokens": 10, "output_tokens": 2},
}


class Provider:
    calls = 0

    async def handle(self, request):
        if not is_model_call(request):
            return web.Response(status=404)
        await request.read()
        self.calls += 1
        return web.json_response(_REPLY)


def is_model_call(request):
    return request.path == PATHS["anthropic"] and request.headers.get("x-api-key") == KEY


@contextmanager
def serving(handle, socket_file=None):
    """Serves from a thread, and yields the address."""
    loop = asyncio.new_event_loop()
    url = loop.run_until_complete(listen(handle, socket_file))
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield url
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
