"""The script that the task asks for, and its result."""

import subprocess
import sys
from pathlib import Path


def write_and_run(script: str) -> str:
    Path("analysis.py").write_text(script)
    return f"Answer: {subprocess.check_output([sys.executable, 'analysis.py', 'data'], text=True).strip()}"
