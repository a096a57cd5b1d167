"""`fs check`: what looks wrong in the data, and what to do about it."""
