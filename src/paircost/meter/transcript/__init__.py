"""Keeping each trial's conversation, as it passes through the meter."""
