"""Reports as single HTML files, with no script and no outside request."""

from paircost.report.html.page import to_html

__all__ = ["to_html"]
