"""Anthropic Messages as Bedrock and Vertex carry them, with the model in the path."""

import json
import re
from base64 import b64encode

from paircost.pricing.book import makers_name
from paircost.rehearsal.dialects.anthropic import AnthropicMessages
from paircost.rehearsal.dialects.base import Turn
from paircost.usage.aws_event_stream import CONTENT_TYPE, encode_frame
from paircost.util.json_values import Json


class VertexClaude(AnthropicMessages):
    """Vertex's rawPredict."""

    endpoint = re.compile(r"/publishers/anthropic/models/([^/:]+):(rawPredict|streamRawPredict)$")

    def model(self, path: str, request: Json) -> str:
        return str(self.endpoint.findall(path)[0][0].replace("@", "-"))


class BedrockClaude(AnthropicMessages):
    """Bedrock's invoke, whose stream is in AWS's binary frames."""

    endpoint = re.compile(r"/model/(.+)/(invoke|invoke-with-response-stream)$")

    def model(self, path: str, request: Json) -> str:
        return makers_name(self.endpoint.findall(path)[0][0])

    def streams(self, path: str, request: Json) -> bool:
        return path.endswith("-stream")

    def stream(self, turn: Turn, request: Json) -> tuple[bytes, str]:
        chunks = ({"bytes": b64encode(json.dumps(event).encode()).decode()} for event in self.events(turn, request))
        return b"".join(encode_frame("chunk", json.dumps(chunk).encode()) for chunk in chunks), CONTENT_TYPE
