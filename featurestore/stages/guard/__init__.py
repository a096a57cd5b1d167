"""The guard: sets aside the readings that a fit has no grounds to trust, and repairs the rows.

For each issue it takes the weeks of load and of temperature that were known then (`versions.py`),
and screens them against the series' own limits (`limits.py`, `screening.py`). Where that changes
anything, the issue's features are computed again from what is left (`recomputing.py`). `load.py` and
`weather.py` do that for their own measure.
"""
