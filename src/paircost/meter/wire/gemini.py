"""Gemini generateContent."""

import re
from typing import Any

from paircost.meter.wire.base import Ask, Json, UnreadableUsageError, Wire, count, positive, rest, table, tables, text
from paircost.pricing.tokens import Tokens, Usage


class Gemini(Wire):
    vendor = "gemini"
    endpoint = re.compile(r"/models/([^/:]+):\w+$")
    telling = re.compile(rb'"(?:usageMetadata|finishReason|groundingMetadata|error)"')
    reply_keys = ("modelVersion", "usageMetadata", "finishReason")

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._search_queries: set[str] = set()

    def ask(self, request: Json) -> Ask:
        named = self.endpoint.search(self.path)
        config = table(_either(request, "generationConfig"))
        return Ask(
            model=named[1] if named else None,
            tier=text(_either(request, "serviceTier")),
            output_limit=positive(_either(config, "maxOutputTokens")),
            choices=positive(_either(config, "candidateCount")) or 1,
            hidden_context=bool(_either(request, "cachedContent")),
        )

    def take(self, event: Json) -> None:
        if "error" in event:
            self.error = table(event["error"])
        self.model = (text(event.get("modelVersion")) or "").removeprefix("models/") or self.model
        if "promptTokenCount" in (reported := table(event.get("usageMetadata"))):
            self.raw_usage = reported  # each chunk has the count so far
            self.tier = text(reported.get("serviceTier"))
        candidates = tables(event.get("candidates"))
        for candidate in candidates:
            queries = table(candidate.get("groundingMetadata")).get("webSearchQueries")
            self._search_queries.update(map(str, filter(None, queries if isinstance(queries, list) else ())))
        ended = any(part.get("finishReason") for part in (event, *candidates))
        blocked = "blockReason" in table(event.get("promptFeedback"))
        self.finished = self.finished or ended or blocked or ":stream" not in self.path

    def usage(self, raw: Json, model: str, tier: str | None) -> list[Usage]:
        lists = (*tables(raw.get("promptTokensDetails")), *tables(raw.get("candidatesTokensDetails")))
        if any(entry.get("modality") == "AUDIO" for entry in lists):
            raise UnreadableUsageError("audio tokens have rates of their own, which a price card does not hold")
        read = count(raw, "cachedContentTokenCount")
        tokens = Tokens(
            input=rest(count(raw, "promptTokenCount"), read) + count(raw, "toolUsePromptTokenCount"),
            output=count(raw, "candidatesTokenCount") + count(raw, "thoughtsTokenCount"),
            cache_read=read,
        )
        if count(raw, "totalTokenCount") > tokens.prompt + tokens.output:
            raise UnreadableUsageError("`totalTokenCount` holds tokens that no other field accounts for")
        # Gemini 1 and 2 charge once for a grounded prompt, later models for each query.
        searches = len(self._search_queries)
        return [Usage(model, tokens, tier, min(searches, 1) if re.match(r"gemini-[12]\.", model) else searches)]

    def starting_parts(self, request: Json) -> dict[str, Any]:
        return {
            "system": _either(request, "systemInstruction"),
            "tools": request.get("tools"),
            "context": request.get("contents"),
        }


def _either(block: Json, camel_case: str) -> Any:
    """The API takes each field of a request in camelCase or in snake_case."""
    return block.get(camel_case, block.get(re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", camel_case)))
