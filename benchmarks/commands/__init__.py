"""Every command, and the Python API, at two sizes."""
