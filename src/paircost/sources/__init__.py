"""Results folders, tables and other harnesses' results, read into one frame of trials."""
