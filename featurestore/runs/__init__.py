"""Saved runs: their records, their model files, and which one serves."""
