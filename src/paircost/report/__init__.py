"""Views of one analysis."""
