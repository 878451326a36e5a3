"""Runs the held-out tests. The runner must report them all as passed, since code that exits early also exits 0."""

import json
import re
import subprocess
import sys
from pathlib import Path

_CANNOT_JUDGE = 125


def status_of(command: list[str], all_passed: str) -> int:
    try:
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    except OSError as error:
        print(error, file=sys.stderr)
        return _CANNOT_JUDGE
    sys.stdout.buffer.write(done.stdout)
    return 0 if done.returncode == 0 and re.search(all_passed.encode(), done.stdout, re.MULTILINE) else 1


if __name__ == "__main__":
    sys.exit(status_of(**json.loads(Path(sys.argv[1]).read_bytes())))
