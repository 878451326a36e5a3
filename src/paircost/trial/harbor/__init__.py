"""Running and judging Harbor tasks."""
