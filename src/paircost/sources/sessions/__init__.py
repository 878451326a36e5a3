"""The logs that Claude Code and Codex keep of their sessions, read into conversations."""
