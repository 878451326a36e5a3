"""The plan, its tasks and its lock."""
