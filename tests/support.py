"""A project folder that tests write files into and run commands on."""

import csv
import json
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
from click.testing import CliRunner

from featurestore import Store
from featurestore.cli.main import main

ROOT = Path(__file__).parent.parent
FS = [sys.executable, "-c", "from featurestore.cli.main import main; main()"]
HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def hours(first, count, every=HOUR):
    return [utc(first) + n * every for n in range(count)]


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {as_toml(v)}" for k, v in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


def load_source(path="load.csv", **keys):
    """A source for files of `time` and `mw`. A key given as None is left out."""
    return {"path": path, "time": "time", "value": "mw", "delay": "0h", **keys}


def weather_source(path="weather.csv", **keys):
    return {"path": path, "time": "time", "temperature": "temp", "delay": "0h", **keys}


DAY_AHEAD = {"day_ahead": {"issue": "10:00", "horizon": "tomorrow"}}


class Project:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.store = Store(self.folder)

    def configure(self, timezone="UTC", **keys):
        """Writes the project file; `load={"a": {...}}` becomes the table [load.a]."""
        kinds = (
            "load",
            "weather",
            "weather_forecast",
            "load_forecast",
            "known_ahead",
            "region",
            "total",
            "task",
        )
        lines = [f"timezone = {as_toml(timezone)}"]
        lines += [f"{key} = {as_toml(value)}" for key, value in keys.items() if key not in kinds]
        for kind in kinds:
            for name, table in keys.get(kind, {}).items():
                lines.append(f"[{kind}.{json.dumps(name)}]")
                lines += [f"{k} = {as_toml(v)}" for k, v in table.items() if v is not None]
        (self.folder / "featurestore.toml").write_text("\n".join(lines) + "\n", encoding="utf-8")
        return self

    def write(self, name, header, rows):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(header.split(","))
            writer.writerows(
                [cell.isoformat() if isinstance(cell, datetime) else cell for cell in row]
                for row in rows
            )
        return path

    def feature(self, name, text):
        path = self.folder / "features" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    def fs(self, *arguments, exits=0):
        """Runs a command in this process, and checks its exit code."""
        words = ["-C", str(self.folder), *map(str, arguments)]
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code == exits, result.output
        return result

    def rows(self, query):
        return self.store.sql(query).rows()

    def derived(self):
        """Every derived table, in a fixed order."""
        tables = ["history.load", "history.weather", "features.load", "features.weather"]
        tables += ["features.calendar", "meta.series", "meta.issues"]
        return {table: self.store.sql(f"from {table} order by all") for table in tables}

    def features(self, series, issued_at, target_at=None, **options):
        """One row of features, as a dict."""
        times = {"issued_at": issued_at} | ({"target_at": target_at} if target_at else {})
        spine = {k: [utc(t) if isinstance(t, str) else t] for k, t in times.items()}
        rows = self.store.dataset(spine=pl.DataFrame({"series": [series], **spine}), **options)
        return rows.row(0, named=True)
