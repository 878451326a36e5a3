"""Small Harbor tasks, on a base image made of this machine's shell and a few of its tools."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

BASE = "localhost/paircost-test-base"
_TOOLS = "bash cp sh env cat ls mkdir rm sleep chmod chown base64 id touch head uname test"
REWARD = "if {}; then echo 1; else echo 0; fi > /logs/verifier/reward.txt"


def write_base(folder):
    programs = {f"usr/bin/{name}": shutil.which(name, path="/usr/bin:/bin") for name in _TOOLS.split()}
    needed = subprocess.run(["ldd", *programs.values(), sys.executable], capture_output=True, text=True).stdout
    libraries = set(re.findall(r"\s(/(?:usr/)?lib\S+) \(0x", needed))
    libc = next(Path(path).parent for path in libraries if "/libc.so" in path)
    libraries |= {str(libc / name) for name in ("libz.so.1", "librt.so.1", "libdl.so.2", "libpthread.so.0")}
    root = folder / "root"
    for name, source in (programs | {path[1:]: path for path in libraries}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, root / name)
    (root / "bin").symlink_to("usr/bin")
    for name in ("etc", "root", "app"):
        (root / name).mkdir()
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/bash\nworker:x:1234:1234::/app:/bin/bash\n")
    (root / "app/old.txt").write_text("old")
    (folder / "Dockerfile").write_text("FROM scratch\nCOPY root /\nENV FROM_IMAGE=yes\nWORKDIR /app\n")


def write_task(project, name, *, passes_if="test -f /etc/done", solution="touch /etc/done", **parts):
    """`tests` replaces the whole script, `settings` is the task.toml, and `dockerfile` follows the FROM."""
    files = {
        "instruction.md": "<!-- a canary string -->\n\nDo it.\n",
        "task.toml": parts.get("settings", ""),
        "environment/Dockerfile": f"FROM {BASE}\n{parts.get('dockerfile', '')}\n",
        "tests/test.sh": "#!/bin/bash\n" + parts.get("tests", REWARD.format(passes_if)),
        "solution/solve.sh": solution and f"#!/bin/bash\n{solution}",
    }
    for path, text in files.items():
        if text is not None:
            project.write(f"set/{name}/{path}", text).chmod(0o644)


def use_harbor(project, **keys):
    workload = {"harbor": "set", "fixture": None, "prompt": None, "gates": None} | keys
    project.plan(design={"sandbox": "auto"}, workloads={"fix": workload})
