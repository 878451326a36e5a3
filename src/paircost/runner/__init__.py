"""The pair schedule, and the rules that decide what counts."""
