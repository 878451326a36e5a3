"""Gemini generateContent."""

import re
from typing import Any

from paircost.pricing.tokens import Tokens, Usage
from paircost.usage.base import RequestLimits, UsageReader, positive, remainder, strings_under, token_count
from paircost.util.json_values import Json, as_dict, as_dicts, as_str

_TRAFFIC_PREFIX = "^(ON_DEMAND|TRAFFIC_TYPE)_"


class Gemini(UsageReader):
    """Reads usage from Gemini's generateContent API."""

    vendor = "gemini"
    endpoint = re.compile(r"/models/([^/:]+):\w+$")
    usage_event_pattern = re.compile(rb'"(?:usageMetadata|finishReason|groundingMetadata|error)"')
    output_sign = re.compile(rb'"parts"')
    written_text = strings_under("text")
    reply_keys = ("modelVersion", "usageMetadata", "finishReason")

    def __init__(self, path: str, request: Json) -> None:
        super().__init__(path, request)
        self._search_queries: set[tuple[str, str]] = set()
        self._ended = ":stream" not in path

    def limits(self) -> RequestLimits:
        request = self.request
        config = as_dict(_field(request, "generationConfig"))
        return RequestLimits(
            model=self.model_in_path(),
            tier=as_str(_field(request, "serviceTier")),
            output_limit=positive(_field(config, "maxOutputTokens")),
            choices=positive(_field(config, "candidateCount")) or 1,
            hidden_context=bool(_field(request, "cachedContent")),
        )

    def on_event(self, event: Json) -> None:
        if event.get("error"):
            self.error = as_dict(event["error"]) or event
        if version := as_str(event.get("modelVersion")):
            name = version.removeprefix("models/")
            self.model = name if f"/{name}:" in self.path else re.sub(r"-00\d$", "", name)
        candidates = as_dicts(event.get("candidates"))
        for candidate in candidates:
            self._note_grounding(as_dict(candidate.get("groundingMetadata")))
        blocked = "blockReason" in as_dict(event.get("promptFeedback"))
        for part in (event, *candidates):
            self.finish_reason = as_str(part.get("finishReason")) or self.finish_reason
        self._ended = self._ended or blocked or bool(self.finish_reason)
        if "promptTokenCount" in (reported := as_dict(event.get("usageMetadata"))):
            self.raw_usage, self.finished = reported, self._ended  # each chunk has the count so far
            traffic = as_str(reported.get("trafficType"))  # Vertex AI's word for the tier
            self.tier = as_str(reported.get("serviceTier")) or (traffic and re.sub(_TRAFFIC_PREFIX, "", traffic))

    def _note_grounding(self, grounding: Json) -> None:
        for kind in ("webSearchQueries", "imageSearchQueries"):
            if isinstance(queries := grounding.get(kind), list):
                self._search_queries.update((kind, str(query)) for query in queries if query)
        if any("maps" in chunk for chunk in as_dicts(grounding.get("groundingChunks"))):
            self.unpriced = "grounding with Google Maps"
        if grounding.get("retrievalQueries"):
            self.unpriced = "grounding with a retrieval tool"

    def usage(self, raw: Json, model: str, tier: str | None) -> list[Usage]:
        prompt_kinds, output_kinds = (
            {str(entry.get("modality")) for entry in as_dicts(raw.get(key)) if entry.get("tokenCount")}
            for key in ("promptTokensDetails", "candidatesTokensDetails")
        )
        for modality in (prompt_kinds & {"AUDIO"}) | (output_kinds & {"AUDIO", "IMAGE", "VIDEO"}):
            self.unpriced = f"{modality.lower()} tokens"
        read = token_count(raw, "cachedContentTokenCount")
        tokens = Tokens(
            input=remainder(token_count(raw, "promptTokenCount"), read) + token_count(raw, "toolUsePromptTokenCount"),
            output=token_count(raw, "candidatesTokenCount") + token_count(raw, "thoughtsTokenCount"),
            cache_read=read,
        )
        if token_count(raw, "totalTokenCount") > tokens.prompt + tokens.output:
            self.unpriced = "tokens that are in `totalTokenCount` and in no other field"
        # Gemini 1 and 2 charge once for a grounded prompt, later models for each query.
        searches = len(self._search_queries)
        return [Usage(model, tokens, tier, min(searches, 1) if re.match(r"gemini-[12]\.", model) else searches)]

    def starting_parts(self) -> dict[str, Any]:
        request = self.request
        return {
            "system": _field(request, "systemInstruction"),
            "tools": request.get("tools"),
            "context": request.get("contents"),
        }

    def with_only_prompt(self, prompt: str) -> Json:
        return self.request | {"contents": [{"role": "user", "parts": [{"text": prompt}]}]}


def _field(block: Json, camel_case: str) -> Any:
    """Return a request's field, which the API takes in camelCase or in snake_case."""
    return block.get(camel_case, block.get(re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", camel_case)))
