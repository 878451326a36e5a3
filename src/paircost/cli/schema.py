"""`paircost schema`."""

import json


def schema() -> None:
    """Print the plan's JSON Schema, for an editor."""
    print(schema_text(), end="")


def schema_text() -> str:
    from paircost.plan.schema import Plan

    return (
        json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **Plan.model_json_schema()}, indent=2)
        + "\n"
    )
