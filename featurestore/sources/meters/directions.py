"""The table that a meter standard is read as: meter, start, import_kwh and export_kwh."""

import polars as pl


def by_direction(readings: pl.DataFrame) -> pl.DataFrame:
    """From rows of meter, start, is_export and kwh."""
    imported, exported = (
        readings.filter(is_export=is_export).select("meter", "start", pl.col("kwh").alias(name))
        for name, is_export in (("import_kwh", False), ("export_kwh", True))
    )
    both = imported.join(exported, on=["meter", "start"], how="full", coalesce=True)
    return both.sort("meter", "start")
