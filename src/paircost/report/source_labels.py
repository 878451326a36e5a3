"""What a reader is told that each source of cost is."""

from paircost.sources.conversation import COMPACTION, OPENING, OTHER, OUTPUT, PROMPTS, SUBAGENTS, TOOL

_SOURCES = {
    OPENING: "Instructions and tool lists",
    PROMPTS: "Prompts",
    OUTPUT: "The model's replies",
    SUBAGENTS: "Subagents",
    COMPACTION: "Compaction",
    OTHER: "Other",
}


def source_label(source: str) -> str:
    return _SOURCES.get(source) or f"{source.removeprefix(TOOL).removeprefix('mcp__').replace('__', ' ')} results"
