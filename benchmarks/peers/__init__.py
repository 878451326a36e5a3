"""What paircost costs to run, beside Inspect AI, promptfoo, Harbor and a bare Python loop. Linux only."""
