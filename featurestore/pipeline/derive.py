"""A build's second half: works out what is out of date, and has it recomputed."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import polars as pl

from featurestore.compute.batches import in_batches
from featurestore.datasets.tasks import weather_mode
from featurestore.errors import UserError, suggest
from featurestore.features.catalog import catalog
from featurestore.history.grid import MICROSECONDS
from featurestore.pipeline.custom import Changed, CustomBuild, Shelf
from featurestore.pipeline.fingerprints import recipes_of, store_recipes, stored_recipes
from featurestore.pipeline.inputs import BEGINNING, OF_SERIES, Inputs, Since, read_inputs
from featurestore.pipeline.places import calendars, write_calendars, write_series
from featurestore.pipeline.recompute import LOAD_LOOKBACK, recompute
from featurestore.pipeline.regions import Area, lay_out
from featurestore.pipeline.report import BuildReport
from featurestore.pipeline.tables import derived_tables
from featurestore.pipeline.views import create_views
from featurestore.project import AHEAD_KINDS, DAY, Project
from featurestore.raw.deliveries import check_spans
from featurestore.raw.ledger import Ledger
from featurestore.storage.database import Connection
from featurestore.storage.fingerprints import fingerprint

VALUES_PER_BATCH = 720_000
_SHAPING = ("views", "calendars", "custom")


def derive(
    db: Connection,
    project: Project,
    ledger: Ledger,
    report: BuildReport,
    *,
    full: bool,
    version: int,
    shelf: Shelf | None,
) -> Project:
    """Returns the project with its users' features. Without a shelf, it makes only the tables."""
    inputs = read_inputs(db, project, ledger)
    deliveries = inputs.deliveries
    load, weather = (deliveries.filter(is_load == OF_SERIES) for is_load in (True, False))
    series = set(load.filter(kind="load", measure="load")["name"])
    for name, source in (
        load.filter(pl.col("kind").is_in(AHEAD_KINDS)).select("name", "source").unique().rows()
    ):
        if name not in series:
            verb = "forecasts" if source.startswith("load_forecast.") else "names"
            raise UserError(
                f'[{source}] {verb} "{name}", which is in no load source. Give it the series\' '
                f'name, like name = "...". {suggest(name, sorted(series))}'
            )
    areas, notes = lay_out(project, series, set(weather["name"]))
    report.notes += notes
    check_spans(deliveries)
    years = _years(project, deliveries)
    recipes = recipes_of(inputs, areas, years, ledger, version)

    stored = {} if full else stored_recipes(db)
    if stored.get(("tables", "")) != recipes["tables", ""]:
        db.execute(derived_tables(project))
        stored = {}
    stale = {key for key in stored.keys() | recipes.keys() if stored.get(key) != recipes.get(key)}

    new_from = {
        part: dict(
            rows.filter(build_id=ledger.build_id).group_by("name").agg(pl.min("first_at")).rows()
        )
        for part, rows in (("series", load), ("station", weather))
    }
    series_since = new_from["series"] | {n: BEGINNING for part, n in stale if part == "series"}
    region_since = {
        area.name: min(times)
        for area in areas
        if (times := [t for name, t in new_from["station"].items() if name in area.weights])
    } | {name: BEGINNING for part, name in stale if part == "region"}
    report.series_recomputed = len(series_since.keys() & series)
    report.regions_recomputed = len(region_since) if not weather.is_empty() else 0

    batches = list(_batches(inputs, areas, series_since))
    with ThreadPoolExecutor(1) as aside:
        days = (
            aside.submit(calendars, project, areas, years) if ("calendars", "") in stale else None
        )
        recompute(db, inputs, areas, region_since, batches).tell(report)
    write_series(db, project, areas)
    if days:
        write_calendars(db, project, days.result(), years)
    if shelf is None:
        return project
    if shelf.files or shelf.published:
        recipes |= {("place", n): fingerprint(a.name, a.place) for a in areas for n in a.series}
        moved = {n: BEGINNING for n in series if stored.get(("place", n)) != recipes["place", n]}
        changed = Changed.of(series_since | moved, region_since, areas)
        known = {name: recipe for (part, name), recipe in stored.items() if part == "custom"}
        custom = CustomBuild(db, project, shelf, changed, known)
        project = custom.run(ledger.build_id)
        recipes |= {("custom", name): recipe for name, recipe in custom.recipes.items()}
        report.failures += project.held_back
        report.notes += [
            f"features/{own.file} passed its trial, and gives {', '.join(own.columns)}."
            for own in project.custom
            if own not in shelf.published
        ]
    views = catalog(project), project.task, weather_mode(project, None), project.held_back
    recipes["views", ""] = fingerprint(*views)
    # A table that is made again loses its comments.
    if any(stored.get(key) != recipes[key] for key in recipes if key[0] in _SHAPING):
        create_views(db, project)
    store_recipes(db, recipes)
    return project


def _batches(inputs: Inputs, areas: list[Area], since: Since) -> Iterator[tuple[str, Since]]:
    """Series that share a time zone, few enough at a time to keep memory bounded."""
    project = inputs.project
    zone_of = {name: area.place.zone for area in areas for name in area.series}
    start = (
        pl.col("name").replace_strict(since, default=None, return_dtype=pl.Int64) - LOAD_LOOKBACK
    )
    span = pl.col("last_at") - pl.col("first_at") + 1
    share = ((pl.col("last_at") - pl.max_horizontal(start, "first_at") + 1) / span).clip(0.0)
    sizes = dict(
        inputs.deliveries.filter(kind="load")
        .group_by("name")
        .agg((pl.col("value_count") * share).sum())
        .rows()
    )
    for zone in sorted({zone_of.get(name, str(project.timezone)) for name in since}):
        names = sorted(n for n in since if zone_of.get(n, str(project.timezone)) == zone)
        for batch in in_batches({name: sizes.get(name, 0) for name in names}, VALUES_PER_BATCH):
            yield zone, {name: since[name] for name in batch}


def _years(project: Project, deliveries: pl.DataFrame) -> range:
    """Whole years from before the first value to a horizon past the last."""
    if deliveries.is_empty():
        labels = ", ".join(f"[{source.label}]" for source in project.sources())
        raise UserError(f"The files of {labels} hold no values. Check their paths and columns.")
    horizon = max((task.horizon.end for task in project.task.values()), default=0)
    first, last = deliveries.select(pl.min("first_at"), pl.max("last_at")).row(0)
    first_year, last_year = (
        (datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds)).year
        for seconds in (
            first // MICROSECONDS - horizon - DAY,
            last // MICROSECONDS + horizon + 31 * DAY,
        )
    )
    return range(first_year, last_year + 1)
