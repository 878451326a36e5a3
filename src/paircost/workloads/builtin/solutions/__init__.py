"""Scripts that are copied beside a task. Each is told only what the prompt says, and works on the fixture."""
