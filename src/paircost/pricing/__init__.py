"""Token classes and frozen prices."""
