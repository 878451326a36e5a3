"""NumPy's threads."""

import os


def use_one_blas_thread() -> None:
    """Call before NumPy loads. Our products are small, so its threads would only start up and wait for each other."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
