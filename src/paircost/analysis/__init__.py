"""Pure functions from trials to estimates."""
