"""The two gates. `match.py NAME` compares one function alone; `match.py` compares the whole binary's hash."""

import difflib
import hashlib
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

CC = ["cc", "-O1", "-fPIC", "-fno-asynchronous-unwind-tables", "-w"]
FAR = 999


def assembly(source):
    if re.search(r"\b_*asm_*\b|#\s*include|##|\\\n", source):
        raise ValueError("A draft is plain C: no inline assembly, #include, ## or continued line.")
    done = subprocess.run([*CC, "-S", "-x", "c", "-", "-o", "-"], input=source, capture_output=True, text=True)
    if done.returncode:
        raise ValueError(done.stderr)
    return done.stdout


def in_engine(source):
    """In the real build, engine.h takes the place of a draft's own `extern` lines."""
    return Path("engine.h").read_text() + re.sub(r"(?m)^extern .*", "", source)


def instructions(text):
    labels = {label: f".L{number}" for number, label in enumerate(dict.fromkeys(re.findall(r"\.L\d+", text)))}
    lines = re.findall(r"(?m)^(?:\t[a-z].*|\.L\d+:)", text)
    return [re.sub(r"\.L\d+", lambda label: labels[label[0]], line) for line in lines]


def differences(name, source):
    wanted, got = instructions(Path(f"asm/{name}.s").read_text()), instructions(assembly(source))
    return [line for line in difflib.ndiff(wanted, got) if line[0] in "+-"]


def binary_hash():
    with tempfile.TemporaryDirectory() as build:
        parts = []
        for target in sorted(Path("asm").glob("*.s")):
            draft = Path(f"src/{target.stem}.c")
            parts.append(Path(build, target.name))
            parts[-1].write_text(assembly(in_engine(draft.read_text())) if draft.exists() else target.read_text())
        binary = Path(build, "engine.so")
        subprocess.run([*CC, "-shared", "-nostdlib", "-s", "-Wl,--build-id=none", *parts, "-o", binary], check=True)
        return hashlib.sha256(binary.read_bytes()).hexdigest()


def match_function(name):
    try:
        lines = differences(name, Path(f"src/{name}.c").read_text())
        distance = len(lines)
    except (OSError, ValueError) as error:
        lines, distance = [str(error)], FAR
    print(*lines, json.dumps({"distance": distance}), sep="\n")
    return distance > 0


def match_binary():
    if binary_hash() != Path("asm/engine.sha256").read_text():
        return "The binary differs. With the declarations of engine.h, a draft compiles to other code than alone."
    return None


if __name__ == "__main__":
    sys.exit(match_function(sys.argv[1]) if sys.argv[1:] else match_binary())
