"""The search for leaks: recompute from what was known at some moments, and compare."""
