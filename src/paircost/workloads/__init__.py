"""Tasks that nobody has to write: built-in ones, and those from git history."""
