"""Scripts that are copied beside a task, and do it in the fixture. One that answers a question is told only that."""
