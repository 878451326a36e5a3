"""A provider on loopback that plays a script through a real client's own tools."""

import json
import secrets
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace

from aiohttp import web

from paircost.pricing.tokens import Tokens
from paircost.rehearsal.cache import PrefixCache, count_tokens
from paircost.rehearsal.dialects import DIALECTS
from paircost.rehearsal.dialects.base import Dialect, Turn
from paircost.rehearsal.script import Script, ToolCall
from paircost.util.json_values import Json
from paircost.util.loopback import LARGEST_REQUEST_BYTES, listening, offered_keys

_SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"  # mini-swe-agent takes this for an ending, and no plain answer


class Provider:
    """Answers model calls in any dialect, from the script that belongs to the caller's key."""

    def __init__(self, default: Script) -> None:
        self.url = ""
        self.default = default
        self._scripts: dict[str, Script] = {}
        self._cache = PrefixCache()

    @contextmanager
    def playing(self, script: Script) -> Iterator[str]:
        """Yield a key whose calls are answered from this script."""
        key = f"rehearsal-{secrets.token_hex(12)}"
        self._scripts[key] = script
        try:
            yield key
        finally:
            del self._scripts[key]

    async def handle(self, request: web.Request) -> web.StreamResponse:
        scripts = (self._scripts[key] for key in offered_keys(request) if key in self._scripts)
        return await self.play(request, next(scripts, self.default))

    async def play(self, request: web.Request, script: Script) -> web.StreamResponse:
        dialect = next((dialect for dialect in DIALECTS if dialect.endpoint.search(request.path)), None)
        if dialect is None or request.method != "POST":
            return _error(404, f"The rehearsal provider does not serve {request.method} {request.path}.")
        try:
            body = json.loads(await request.read())
            if request.path.endswith(("count_tokens", "countTokens", "count-tokens:rawPredict")):
                length = sum(count_tokens(segment.content) for segment in dialect.segments(body))
                return web.json_response({"input_tokens": length, "totalTokens": length})
            turn = self.turn(dialect, dialect.model(request.path, body), body, script)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            return _error(400, f"The rehearsal provider cannot read this request: {error!r}")
        if not dialect.streams(request.path, body):
            return web.json_response(dialect.reply(turn))
        stream, content_type = dialect.stream(turn, body)
        return web.Response(body=stream, content_type=content_type)

    def turn(self, dialect: Dialect, model: str, request: Json, script: Script) -> Turn:
        """Return the script's next step for this conversation, with its token counts."""
        taken = dialect.steps_taken(request)
        step = next(iter(script.steps[taken:]), None)
        if taken == len(script.steps) and _SUBMIT in json.dumps(request):
            step = _SUBMIT
        content = (dialect.shell_call(request, step) if isinstance(step, str) else step) or script.answer
        tokens = self._cache.bill(model, dialect.segments(request))
        if not dialect.charges_for_writes:
            tokens = Tokens(input=tokens.prompt - tokens.cache_read, cache_read=tokens.cache_read)
        output = count_tokens(content.arguments if isinstance(content, ToolCall) else content)
        return Turn(secrets.token_hex(8), model, content, replace(tokens, output=output))


@asynccontextmanager
async def serving(provider: Provider) -> AsyncIterator[Provider]:
    application = web.Application(client_max_size=LARGEST_REQUEST_BYTES)
    application.router.add_route("*", "/{path:.*}", provider.handle)
    async with listening(web.AppRunner(application, access_log=None, shutdown_timeout=0.1)) as provider.url:
        yield provider


def _error(status: int, message: str) -> web.Response:
    return web.json_response({"type": "error", "error": {"type": "rehearsal_error", "message": message}}, status=status)
