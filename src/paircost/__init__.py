"""Paired, pre-registered cost experiments for coding agents."""
