"""The results of other evaluation harnesses."""
