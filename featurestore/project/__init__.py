"""The project file, `featurestore.toml`, as checked and typed values."""

from featurestore.project.durations import DAY, HOUR, Duration, Horizon, Schedule
from featurestore.project.loading import PROJECT_FILE, parse_project, read_project_text
from featurestore.project.schema import (
    AHEAD_KINDS,
    SERIES_KINDS,
    CustomFeature,
    ForecastSource,
    Kind,
    KnownAheadSource,
    LoadSource,
    Output,
    Project,
    Region,
    Source,
    Target,
    Task,
    Total,
    WeatherMode,
    WeatherSource,
)

__all__ = [
    "AHEAD_KINDS",
    "DAY",
    "HOUR",
    "PROJECT_FILE",
    "SERIES_KINDS",
    "CustomFeature",
    "Duration",
    "ForecastSource",
    "Horizon",
    "Kind",
    "KnownAheadSource",
    "LoadSource",
    "Output",
    "Project",
    "Region",
    "Schedule",
    "Source",
    "Target",
    "Task",
    "Total",
    "WeatherMode",
    "WeatherSource",
    "parse_project",
    "read_project_text",
]
