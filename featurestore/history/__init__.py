"""From delivered values to versions on the grid, each with the time it became known.

Frames here hold integers: times in microseconds, intervals as a `Grid`'s steps, a `feed` for
one measure of one series or station from one source, and a `track` for the same over all sources.

A version whose value is null is a withdrawal. It ends the version before it, and is never stored.
"""
