"""A project of simulated data, to try everything on without a network."""
