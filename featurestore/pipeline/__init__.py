"""`fs build`: finds what changed, stores it, and recomputes what it touches."""
