"""A build's plan: which derived tables are out of date, and from when. Making it writes nothing."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import polars as pl

from featurestore.errors import UserError, suggest
from featurestore.history.grid import MICROSECONDS
from featurestore.pipeline.fingerprints import Recipes, recipes_of, stored_recipes
from featurestore.pipeline.inputs import (
    BEGINNING,
    OF_SERIES,
    Inputs,
    Since,
    delivered_series,
    read_inputs,
)
from featurestore.pipeline.regions import Area, lay_out, with_unweighted
from featurestore.pipeline.report import BuildReport
from featurestore.project import AHEAD_KINDS, DAY, Project
from featurestore.raw.deliveries import check_spans
from featurestore.raw.ledger import Ledger
from featurestore.storage.database import Connection


@dataclass(frozen=True)
class Plan:
    """The work that brings the derived tables up to date with `inputs`."""

    inputs: Inputs
    areas: list[Area]
    years: range  # Those of the calendars.
    stored: Recipes  # What the tables were made from. Empty if they are all to be made anew.
    wanted: Recipes
    series: Since  # To recompute. One that has left the project only loses its rows.
    regions: Since
    notes: list[str]

    @property
    def remakes_tables(self) -> bool:
        return not self.stored

    @property
    def remakes_calendars(self) -> bool:
        return self.stored.get(("calendars", "")) != self.wanted["calendars", ""]

    def tell(self, report: BuildReport) -> None:
        present = {name for area in self.areas for name in area.series}
        has_weather = not self.inputs.deliveries.filter(~OF_SERIES).is_empty()
        report.series_recomputed = len(self.series.keys() & present)
        report.regions_recomputed = len(self.regions) if has_weather else 0
        report.notes += self.notes


def make_plan(db: Connection, project: Project, ledger: Ledger, *, full: bool) -> Plan:
    """A part is recomputed from its first new value on, or whole if its recipe has changed."""
    inputs = read_inputs(db, project, ledger)
    load, weather = inputs.deliveries.filter(OF_SERIES), inputs.deliveries.filter(~OF_SERIES)
    _refuse_unknown_series(load, delivered_series(load) | inputs.totals.derived)
    areas, notes = lay_out(inputs)
    thermometers = set(weather.filter(measure="temperature")["name"])
    areas = [with_unweighted(area, project, thermometers) for area in areas]
    check_spans(inputs.deliveries)
    years = _years(project, inputs.deliveries)
    wanted, stored = recipes_of(inputs, areas, years, ledger), stored_recipes(db)
    if full or stored.get(("tables", "")) != wanted["tables", ""]:
        stored = {}
    stale = {key for key in stored.keys() | wanted.keys() if stored.get(key) != wanted.get(key)}

    stations = _first_new_values(weather, ledger.build_id)
    regions = {
        area.name: min(times)
        for area in areas
        if (times := [stations[name] for name in area.weights if name in stations])
    }
    regions |= {name: BEGINNING for part, name in stale if part == "region"}
    series = _first_new_values(load, ledger.build_id)
    for name, terms in inputs.totals.sums.items():
        if times := [series[one] for one in (name, *terms) if one in series]:
            series[name] = min(times)
    series |= {name: BEGINNING for part, name in stale if part == "series"}
    return Plan(inputs, areas, years, stored, wanted, series, regions, notes)


def _first_new_values(deliveries: pl.DataFrame, build_id: int) -> Since:
    return dict(
        deliveries.filter(build_id=build_id).group_by("name").agg(pl.min("first_at")).rows()
    )


def _refuse_unknown_series(deliveries: pl.DataFrame, series: set[str]) -> None:
    """A forecast or an input known ahead must be of one of the series."""
    unknown = deliveries.filter(pl.col("kind").is_in(AHEAD_KINDS), ~pl.col("name").is_in(series))
    if not unknown.is_empty():
        name, source, kind = unknown.select("name", "source", "kind").row(0)
        verb = "forecasts" if kind == "load_forecast" else "names"
        raise UserError(
            f'[{source}] {verb} "{name}", which is in no load source. Give it the series\' '
            f'name, like name = "...". {suggest(name, sorted(series))}'
        )


def _years(project: Project, deliveries: pl.DataFrame) -> range:
    """Whole years from before the first value to a horizon past the last."""
    if deliveries.is_empty():
        labels = ", ".join(f"[{source.label}]" for source in project.sources())
        raise UserError(f"The files of {labels} hold no values. Check their paths and columns.")
    horizon = max((task.horizon.end for task in project.task.values()), default=0)
    first, last = deliveries.select(pl.min("first_at"), pl.max("last_at")).row(0)
    epoch = datetime.fromtimestamp(0, UTC)
    start = epoch + timedelta(seconds=first // MICROSECONDS - horizon - DAY)
    end = epoch + timedelta(seconds=last // MICROSECONDS + horizon + 31 * DAY)
    return range(start.year, end.year + 1)
