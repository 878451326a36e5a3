"""The files of an evidence bundle, and reading them."""
