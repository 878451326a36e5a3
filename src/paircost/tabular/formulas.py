"""Text that a spreadsheet would run as a formula, kept as text and read back as it was."""

import re

# Text that already looks guarded is guarded again, so that reading back takes off exactly one apostrophe.
_FORMULA = re.compile(r"(?!-[0-9]+(\.[0-9]+)?\Z)'*(\s*[=+\-@＝＋－＠]|[\t\r\n])")  # noqa: RUF001


def guard(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
