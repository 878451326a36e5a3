"""Evidence bundles: writing one from a results folder, and checking what one claims."""
