"""Tasks made from a repository's past commits."""
