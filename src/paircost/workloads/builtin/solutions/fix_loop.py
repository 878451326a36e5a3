"""The fixes for the library's bugs."""

from pathlib import Path


def replace_lines(fixes: list[tuple[str, str, str]]) -> str:
    for name, wrong, right in fixes:
        Path(name).write_text(Path(name).read_text().replace(f"{wrong}\n", f"{right}\n"))
    return f"Fixed {len(fixes)} bugs, in {', '.join(dict.fromkeys(name for name, _wrong, _right in fixes))}."
