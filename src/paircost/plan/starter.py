"""The text of a first plan, and the schema that an editor checks it by."""

import json
from collections.abc import Sequence
from pathlib import Path

from paircost.plan.questions import Question
from paircost.plan.schema import Plan
from paircost.util.toml_file import toml_key, toml_value

SCHEMA_FILE = "plan.schema.json"
_DESIGN = """\
stopping = "{stopping}"  # {meaning}
pairs = {pairs}  # for each workload, at most; `paircost check` says what that can decide
"""
_STOPPING = {
    "fixed": "every pair runs",
    "sequential": "stop as soon as there is a decision",
    "race": "an arm stops once it is decided, hopeless, or dearer than one that has won",
}
_LOCAL_ARMS = """\
# These arms are placeholders that need no client and no key. For a real run, name the models of a server of
# your own, or write a plan for a real client: see `paircost init --help`.
[arms.large]
agent = "shell"  # the built-in agent, for any OpenAI-compatible endpoint
model = "my-large-model"
upstream = "http://localhost:11434/v1"

[arms.small]
agent = "shell"
model = "my-small-model"
upstream = "http://localhost:11434/v1"

[prices]  # made up, in USD per million tokens; well-known models need none
my-large-model = { input = 5, output = 25, cache_read = 0.5 }
my-small-model = { input = 1, output = 5, cache_read = 0.1 }
"""
_OWN_TASK = """\
# A task of your own. `paircost tasks` makes a pool of them from a repository's history.
# [workloads.mine]
# fixture = "my-repo"  # copied afresh for each trial
# prompt = "Make the failing tests pass."
# gates = [{ name = "tests", run = "npm test" }]
"""


def plan_text(question: Question, workloads: Sequence[str], cap_usd: float, pairs: int) -> str:
    """Return a plan with about this many pairs in all."""
    each = 2 * -(-pairs // (2 * len(workloads)))
    design = _DESIGN.format(stopping=question.stopping, meaning=_STOPPING[question.stopping], pairs=each)
    tasks = "\n".join(f"[workloads.{name}]\nbuiltin = {toml_value(name)}\n" for name in workloads)
    return f"{above_workloads(question, cap_usd, design)}\n{tasks}\n{_OWN_TASK}"


def above_workloads(question: Question, cap_usd: float, design: str) -> str:
    """Return the text of a plan up to its workloads. `design` holds further lines for that table."""
    arms = "\n".join(
        f"[arms.{toml_key(name)}]\n" + "".join(f"{key} = {toml_value(value)}\n" for key, value in arm.items() if value)
        for name, arm in question.arms.items()
    )
    return f"""\
#:schema ./{SCHEMA_FILE}
name = {toml_value(question.name)}
question = {toml_value(question.text)}
baseline = {toml_value(next(iter(question.arms), "large"))}  # the arm that the others are compared with

[design]
{design}\
warmup = 1  # pairs that fill the provider's cache first, and are not counted
concurrency = 2

[limits]
cap_usd = {toml_value(cap_usd)}  # for the whole experiment

{arms or _LOCAL_ARMS}"""


def schema_text() -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **Plan.model_json_schema()}
    return json.dumps(schema, indent=2) + "\n"


def write_schema(folder: Path) -> None:
    (folder / SCHEMA_FILE).write_text(schema_text(), encoding="utf-8")
