"""The derived tables' definitions, which follow the project's features and measures."""

import polars as pl

from featurestore.features.catalog import catalog, state_features
from featurestore.features.definitions import SUBJECTS, State
from featurestore.history.versions import QUALITY
from featurestore.project import AHEAD_KINDS, Project
from featurestore.sql import quoted, statement
from featurestore.storage.database import enum_type


def measure_type(project: Project) -> pl.Enum:
    """Others' forecasts and inputs known ahead are measures too, under their source's label."""
    names = {name for s in project.sources() for name in (s.measure, s.label, *s.extras)}
    labels = {s.label for s in project.sources() if s.kind not in AHEAD_KINDS}
    return pl.Enum(sorted(names - labels | {"load", "energy", "temperature"}))


def derived_tables(project: Project) -> str:
    features = catalog(project)
    states = {
        f"{subject}_state": "".join(
            _column(name, state) for name, state in state_features(features, subject).items()
        )
        for subject in SUBJECTS
    }
    types = {"measure": enum_type(measure_type(project)), "quality": enum_type(QUALITY)}
    return statement("schema/derived_tables", **states, **types)


def _column(name: str, state: State) -> str:
    # Means and deviations use all their digits, so compressing them gains next to nothing.
    compression = " using compression uncompressed" if state.steps > 1 else ""
    return f", {quoted(name)} double{compression}"
