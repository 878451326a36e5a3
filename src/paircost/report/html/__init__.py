"""Reports as single HTML files, with no script and no outside request."""

from paircost.report.html.ladder import ladder_to_html
from paircost.report.html.page import to_html

__all__ = ["ladder_to_html", "to_html"]
