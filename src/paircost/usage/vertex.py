"""Claude on Vertex AI, which names the model and the region in the path."""

import re
from dataclasses import replace

from paircost.pricing.library import VERTEX_REGIONAL
from paircost.usage.anthropic import AnthropicMessages
from paircost.usage.base import RequestLimits


class VertexClaude(AnthropicMessages):
    """Reads Anthropic's Messages, as Vertex's rawPredict carries them."""

    endpoint = re.compile(r"/publishers/anthropic/models/([^/:]+):(?:rawPredict|streamRawPredict)$")

    def limits(self) -> RequestLimits:
        return replace(super().limits(), model=self.model_in_path())

    def region(self) -> str | None:
        return None if "/locations/global/" in self.path else VERTEX_REGIONAL
