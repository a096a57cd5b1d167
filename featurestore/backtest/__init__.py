"""Models at work: fitted as of a cut-off, backtested, scored and saved as runs."""
