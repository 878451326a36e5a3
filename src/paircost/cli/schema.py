"""`paircost schema`."""


def schema() -> None:
    """Print the plan's JSON Schema, for an editor."""
    from paircost.plan.starter import schema_text

    print(schema_text(), end="")
