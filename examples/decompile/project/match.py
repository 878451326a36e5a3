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


def cc(source, *options):
    done = subprocess.run([*CC, *options, "-"], input=source, capture_output=True, text=True)
    if done.returncode:
        raise ValueError(done.stderr)
    return done.stdout


def assembly(source):
    source = re.sub(r"(?s)/\*.*?\*/|//[^\n]*", lambda comment: " " + "\n" * comment[0].count("\n"), source)
    if re.search(r"\b_*asm_*\b|#\s*i(nclude|mport)|##|%:|\\\s*\n|\bsection\b|__section__", source):
        raise ValueError("A draft is plain C: no inline assembly, section, #include, ## or continued line.")
    return cc(source, "-x", "c", "-S", "-o", "-")


def in_engine(source):
    """In the real build, engine.h takes the place of a draft's own `extern` lines."""
    return Path("engine.h").read_text() + re.sub(r"(?m)^[ \t]*extern\b[^;{]*;", "", source)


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
            text = assembly(in_engine(draft.read_text())) if draft.exists() else target.read_text()
            parts.append(re.sub(r"\.L(?=\w)", f".L{target.stem}_", text))  # each file numbers its labels afresh
        binary = Path(build, "engine.so")
        cc(".text\n".join(parts), "-x", "assembler", "-shared", "-nostdlib", "-s", "-Wl,--build-id=none", "-o", binary)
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
    try:
        if binary_hash() == Path("asm/engine.sha256").read_text():
            return None
    except ValueError as error:
        return f"The binary does not build with the declarations of engine.h. {error}"
    return "The binary differs. With the declarations of engine.h, a draft compiles to other code than its target."


if __name__ == "__main__":
    sys.exit(match_function(sys.argv[1]) if sys.argv[1:] else match_binary())
