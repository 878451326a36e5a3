"""Trials on the workers of a Dask cluster. The coordinator keeps the schedule, the cap and the record."""
