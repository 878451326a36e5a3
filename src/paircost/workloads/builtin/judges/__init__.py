"""Scripts that are copied into an oracle, where they run alone on the standard library."""
