"""Filling in the templates. Whatever goes into one stays text."""

import base64
import hashlib
import re
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from paircost.report.render.html.widths import STEPS, needed_width
from paircost.util.printable import printable


def _shown(value: object) -> object:
    """Format a value for a template. Control characters are spelled out, since one could reverse a figure."""
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, Markup) or not isinstance(value, str) or value.isprintable():
        return value
    return "\n".join(printable(line, len(line)) for line in value.replace("\r\n", "\n").expandtabs(4).split("\n"))


def _unbroken(text: str) -> Markup:
    """Keep a hyphenated name, or a sum with its minus sign, on one line if it fits there."""
    words = str(escape(_shown(text))).split(" ")
    return Markup(" ".join(f'<span class="word">{word}</span>' if _BREAKS.search(word) else word for word in words))


_BREAKS = re.compile(r"\w-\w|-\$")
_STYLE = (files(__package__) / "templates" / "style.css").read_text(encoding="utf-8")
_STYLE += "".join(f".needs-{rem} {{ font-size: {rem}rem; }}\n" for rem in STEPS)  # see .table in the style sheet
_STYLE_DIGEST = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
_templates = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, finalize=_shown)
_templates.trim_blocks = _templates.lstrip_blocks = True
_templates.auto_reload = False  # a page renders one template thousands of times
_templates.globals |= {"style": Markup(_STYLE), "style_digest": Markup(_STYLE_DIGEST)}
_templates.filters |= {"kind": lambda value: type(value).__name__, "unbroken": _unbroken, "needed_width": needed_width}


def render(template: str, **values: object) -> Markup:
    return Markup(_templates.get_template(template).render(values))
