"""The clouds that an arm's `provider` can name."""

from paircost.meter.clouds.azure import AzureOpenAI, Foundry
from paircost.meter.clouds.base import Cloud
from paircost.meter.clouds.bedrock import Bedrock, Mantle
from paircost.meter.clouds.vertex import Vertex

CLOUDS: dict[str, type[Cloud]] = {cloud.name: cloud for cloud in (Bedrock, Mantle, Vertex, Foundry, AzureOpenAI)}
