"""The text of a first plan, and the schema that an editor checks it by."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from paircost.plan.questions import Question
from paircost.plan.schema import Plan
from paircost.util.toml_file import toml_key, toml_value

SCHEMA_FILE = "plan.schema.json"
_Tables = Mapping[str, Mapping[str, Any]]
_OF_THE_TASKS = {"design": ("sandbox", "allow_hosts", "seed"), "limits": ("trial_timeout_s", "gate_timeout_s")}
_STOPPING_LINE = 'stopping = "{stopping}"  # {meaning}\n'
_PAIRS_LINE = "pairs = {pairs}  # for each workload, at most; `paircost check` says what that can decide\n"
_STOPPING = {
    "fixed": "every pair runs",
    "sequential": "stop as soon as there is a decision",
    "race": "an arm stops once it is decided, hopeless, or dearer than one that has won",
}
PLACEHOLDER_MODELS = ("my-large-model", "my-small-model")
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


def plan_text(question: Question, workloads: _Tables, cap_usd: float, pairs: int, earlier: Mapping[str, Any]) -> str:
    """Return a plan with about this many pairs in all, unless its workloads are pools, which have their own sizes.

    The settings that tasks depend on are taken from the `earlier` plan that they come from.
    """
    kept = {
        table: _lines({key: earlier.get(table, {}).get(key) for key in keys}) for table, keys in _OF_THE_TASKS.items()
    }
    design = _STOPPING_LINE.format(stopping=question.stopping, meaning=_STOPPING[question.stopping])
    if not all({"tasks", "harbor"} & keys.keys() for keys in workloads.values()):
        design += _PAIRS_LINE.format(pairs=2 * -(-pairs // (2 * len(workloads))))
    start = above_workloads(question, cap_usd, design + kept["design"], kept["limits"])
    example = f"\n{_OWN_TASK}" * all("builtin" in keys for keys in workloads.values())
    return f"{start}\n{_tables('workloads', workloads)}{example}"


def _tables(kind: str, tables: _Tables) -> str:
    return "\n".join(f"[{kind}.{toml_key(name)}]\n{_lines(keys)}" for name, keys in tables.items())


def _lines(keys: Mapping[str, Any]) -> str:
    return "".join(f"{key} = {toml_value(value)}\n" for key, value in keys.items() if value)


def above_workloads(question: Question, cap_usd: float, design: str, limits: str = "") -> str:
    """Return the text of a plan up to its workloads. `design` and `limits` hold further lines for those tables."""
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
{limits}
{_tables("arms", question.arms) or _LOCAL_ARMS}"""


def schema_text() -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **Plan.model_json_schema()}
    return json.dumps(schema, indent=2) + "\n"


def write_schema(folder: Path) -> None:
    (folder / SCHEMA_FILE).write_text(schema_text(), encoding="utf-8")
