"""A build's second half: applies its plan to the derived tables, users' features and views."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import polars as pl

from featurestore.compute.batches import in_batches
from featurestore.datasets.calendar_table import calendars, write_calendar
from featurestore.datasets.tasks import weather_mode
from featurestore.errors import some, utc_text
from featurestore.features.catalog import catalog
from featurestore.features.derived import refuse_unknown_inputs
from featurestore.pipeline.custom import Changed, CustomBuild, Shelf
from featurestore.pipeline.fingerprints import Recipes, store_recipes
from featurestore.pipeline.inputs import BEGINNING, Since
from featurestore.pipeline.places import write_issues, write_series, write_stations, write_totals
from featurestore.pipeline.plan import Plan
from featurestore.pipeline.recompute import LOAD_LOOKBACK, recompute, series_feeds, station_feeds
from featurestore.pipeline.report import BuildReport
from featurestore.pipeline.tables import derived_tables
from featurestore.pipeline.tallies import Tallies
from featurestore.pipeline.views import create_views
from featurestore.project import Project
from featurestore.storage.database import Connection, fetch
from featurestore.storage.fingerprints import fingerprint

VALUES_PER_BATCH = 720_000
_LONG_SILENCE = timedelta(days=7)
# Making one of these again changes what the views select, or drops a table with its comments.
_UNDER_VIEWS = ("views", "calendars", "custom")


def derive(db: Connection, plan: Plan, shelf: Shelf, report: BuildReport) -> Project:
    """Does all that the plan says. Returns the project with its users' features."""
    derive_tables(db, plan).tell(report)
    report.notes += _notes_on_sums(db, plan)
    project, recipes = plan.inputs.project, dict(plan.wanted)
    if shelf.files or shelf.published:
        project, custom_recipes = _derive_custom(db, plan, shelf)
        recipes |= custom_recipes
        report.failures += project.held_back
        report.notes += [
            f"features/{own.file} passed its trial, and gives {', '.join(own.columns)}."
            for own in project.custom
            if own not in shelf.published
        ]
    refuse_unknown_inputs(project, catalog(project))
    recipes["views", ""] = fingerprint(
        catalog(project), project.task, weather_mode(project, None), project.held_back
    )
    if any(plan.stored.get(key) != recipes[key] for key in recipes if key[0] in _UNDER_VIEWS):
        create_views(db, project)
    store_recipes(db, recipes)
    return project


def derive_tables(db: Connection, plan: Plan) -> Tallies:
    """The history, the built-in features, the series and the calendars."""
    project, areas = plan.inputs.project, plan.areas
    if plan.remakes_tables:
        db.execute(derived_tables(project))
    places = {area.place for area in areas}
    # The calendars take as long as a small project's features, and need none of them.
    with ThreadPoolExecutor(1) as aside:
        days = (
            aside.submit(calendars, places, plan.years, project) if plan.remakes_calendars else None
        )
        tallies = recompute(db, plan.inputs, areas, plan.regions, list(_batches(plan)))
    write_series(db, project, areas)
    write_totals(db, plan.inputs.totals)
    if plan.regions:
        write_stations(db, areas)
    if days:
        write_calendar(db, days.result())
        write_issues(db, project, places, plan.years)
    return tallies


def _notes_on_sums(db: Connection, plan: Plan) -> Iterator[str]:
    """A sum is known only where all its parts are, so one part can cut its history short."""
    sums = plan.inputs.totals.sums
    if not sums:
        return
    spans = {
        name: span for name, *span in fetch(db, "select series, first_at, last_at from meta.series")
    }
    for name, parts in sums.items():
        if spans[name][0] is None:
            yield f'"{name}" has no values: there is no interval that all its parts have.'
            continue
        newest = max(spans[part][1] for part in parts)
        if ended := [part for part in parts if newest - spans[part][1] > _LONG_SILENCE]:
            yield f'"{name}" ends at {utc_text(spans[name][1])}, for want of {some(ended)}.'


def count_deliveries(db: Connection, plan: Plan) -> Tallies:
    """For a dry run: the new, revised and late values that `derive` would report."""
    tallies, inputs = Tallies(), plan.inputs
    tallies.count_values(station_feeds(db, inputs, plan.areas, plan.regions), inputs.build_id)
    for _, since in _batches(plan):
        tallies.count_values(series_feeds(db, inputs, since), inputs.build_id)
    return tallies


def _derive_custom(db: Connection, plan: Plan, shelf: Shelf) -> tuple[Project, Recipes]:
    """Users' features also read the calendar, so they are redone for a series that has moved."""
    places = {name: fingerprint(a.name, a.place) for a in plan.areas for name in a.series}
    moved = {name: BEGINNING for name in places if plan.stored.get(("place", name)) != places[name]}
    changed = Changed.of(plan.series | moved, plan.regions, plan.areas)
    stored = {name: recipe for (part, name), recipe in plan.stored.items() if part == "custom"}
    custom = CustomBuild(db, plan.inputs.project, shelf, changed, stored)
    project = custom.run(plan.inputs.build_id)
    recipes = {("place", name): recipe for name, recipe in places.items()}
    return project, recipes | {("custom", name): recipe for name, recipe in custom.recipes.items()}


def _batches(plan: Plan) -> Iterator[tuple[str, Since]]:
    """Series that share a time zone, few enough at a time to keep memory bounded."""
    since, default_zone = plan.series, str(plan.inputs.project.timezone)
    zone_of = {name: area.place.zone for area in plan.areas for name in area.series}
    start = (
        pl.col("name").replace_strict(since, default=None, return_dtype=pl.Int64) - LOAD_LOOKBACK
    )
    span = pl.col("last_at") - pl.col("first_at") + 1
    share = ((pl.col("last_at") - pl.max_horizontal(start, "first_at") + 1) / span).clip(0.0)
    sizes = dict(
        plan.inputs.deliveries.filter(kind="load")
        .group_by("name")
        .agg((pl.col("value_count") * share).sum())
        .rows()
    )
    for name, terms in plan.inputs.totals.sums.items():
        sizes[name] = max(sizes.get(part, 0) for part in terms) or VALUES_PER_BATCH
    for zone in sorted({zone_of.get(name, default_zone) for name in since}):
        names = sorted(name for name in since if zone_of.get(name, default_zone) == zone)
        for batch in in_batches({name: sizes.get(name, 0) for name in names}, VALUES_PER_BATCH):
            yield zone, {name: since[name] for name in batch}
