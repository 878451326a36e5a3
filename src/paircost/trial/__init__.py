"""One agent run: workspace, process tree and gates."""
