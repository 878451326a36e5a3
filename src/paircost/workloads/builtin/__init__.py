"""Workloads that are generated from a seed."""
