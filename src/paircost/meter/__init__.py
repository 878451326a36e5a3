"""The local proxy that every model call passes through."""
