"""Which arm to try first on a task, and which next: fitted to recorded tries, and judged on held-out tasks."""
