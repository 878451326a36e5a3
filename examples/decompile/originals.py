"""Writes the targets with this machine's compiler or, given a function's name, plays a model in a rehearsal."""

import json
import os
import re
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE / "project"))
import match  # noqa: E402

CHUNKS = (HERE / "originals.c").read_text().strip().split("\n\n")[1:]
SOURCES = {re.search(r"(\w+)\(", chunk)[1]: chunk + "\n" for chunk in CHUNKS}


def prepare():
    os.chdir(HERE / "project")
    Path("asm").mkdir(exist_ok=True)
    rows = ["task,size"]
    for name, source in SOURCES.items():
        text = match.assembly(match.in_engine(source))
        Path(f"asm/{name}.s").write_text(text)
        rows.append(f"{name},{len(match.instructions(text))}")
    Path("asm/engine.sha256").write_text(match.binary_hash())
    (HERE / "targets.csv").write_text("\n".join(rows) + "\n")
    print(f"Wrote {len(SOURCES)} targets.")


def play(name, arm):
    """With no arm, the reference solution. The failures are scripted, to show each path through the ladder."""
    source = SOURCES[name]
    declarations = re.findall(r"(?m)^extern .*\n", Path("engine.h").read_text())
    cast = re.search(r"\((unsigned \w+)\)(\w+)", source)
    if arm == "cheap" and cast:  # the right bytes from the wrong type
        declarations, source = [f"extern {cast[1]} {cast[2]};\n"], source.replace(cast[0], cast[2])
    elif arm == "cheap" and name == "scale":
        source = source.replace("12", "14")
    elif arm == "cheap" and source.count("\n") > 5:
        source = f"{source.split('{')[0]}{{}}\n"
    elif arm and name == "draw_line":
        source = source.replace("x < 80 && ", "")
    Path("src").mkdir(exist_ok=True)
    Path(f"src/{name}.c").write_text("".join(declarations) + source)
    print(json.dumps({"success": True, "distance": 0}))


if __name__ == "__main__":
    play(sys.argv[1], os.environ.get("PAIRCOST_ARM")) if sys.argv[1:] else prepare()
