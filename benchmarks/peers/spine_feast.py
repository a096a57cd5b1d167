# /// script
# requires-python = ">=3.11"
# dependencies = ["feast[duckdb]==0.67.*"]
# ///
"""A spine's state from Feast's DuckDB offline store, on a Parquet export of the state table.

Its last argument is the features' time to live in hours, which sets the size of its range join.
"""

import sys
import tempfile
from datetime import timedelta

import pandas as pd
from feast import Entity, FeatureStore, FeatureView, Field, FileSource, RepoConfig, ValueType
from feast.data_format import ParquetFormat
from feast.types import Float64

state, spine, result, hours = sys.argv[1:]
names = ["load_latest", *(f"load_{s}_{h}h" for h in (24, 168) for s in ("mean", "std"))]
series = Entity(name="series", join_keys=["series"], value_type=ValueType.STRING)
view = FeatureView(
    name="load",
    entities=[series],
    ttl=timedelta(hours=int(hours)),
    schema=[Field(name=name, dtype=Float64) for name in names],
    source=FileSource(path=state, timestamp_field="available_at", file_format=ParquetFormat()),
    online=False,
)
with tempfile.TemporaryDirectory() as folder:
    config = RepoConfig(
        project="fleet",
        provider="local",
        registry=f"{folder}/registry.db",
        offline_store={"type": "duckdb"},
        online_store={"type": "sqlite", "path": f"{folder}/online.db"},
    )
    store = FeatureStore(config=config)
    store.apply([series, view])
    asked = pd.read_parquet(spine).rename(columns={"issued_at": "event_timestamp"})
    found = store.get_historical_features(asked, [f"load:{name}" for name in names]).to_df()
found.rename(columns={"event_timestamp": "issued_at"}).to_parquet(result)
