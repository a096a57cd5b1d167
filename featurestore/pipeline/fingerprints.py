"""Fingerprints of all that each derived part depends on. One that has changed is made again."""

import polars as pl

from featurestore.errors import UserError, suggest
from featurestore.features.calendar import HOLIDAYS_VERSION
from featurestore.features.catalog import day_lags, state_features
from featurestore.features.definitions import SUBJECTS
from featurestore.pipeline.inputs import OF_SERIES, Inputs
from featurestore.pipeline.regions import Area
from featurestore.pipeline.tables import measure_type
from featurestore.raw.ledger import Ledger
from featurestore.storage.database import Connection, append, value
from featurestore.storage.fingerprints import fingerprint
from featurestore.storage.formats import DERIVATION_VERSION

Recipes = dict[tuple[str, str], str]
"""By (part, name): a fingerprint of all that it is derived from, other than new deliveries."""


def stored_recipes(db: Connection) -> Recipes:
    if not value(db, "select count(*) from duckdb_tables() where table_name = 'recipes'"):
        return {}
    return {(part, name): r for part, name, r in db.execute("from meta.recipes").fetchall()}


def store_recipes(db: Connection, recipes: Recipes) -> None:
    rows = [(*key, recipe) for key, recipe in recipes.items()]
    db.execute("delete from meta.recipes")
    append(db, "meta.recipes", pl.DataFrame(rows, ["part", "name", "fingerprint"], orient="row"))


def recipes_of(inputs: Inputs, areas: list[Area], years: range, ledger: Ledger) -> Recipes:
    project = inputs.project
    settings = {
        s.label: (
            ledger.generations[s.label].build_id,
            s.delay,
            s.max_age,
            s.priority,
            getattr(s, "unit", None),
            sorted(s.extras),
            s.places,
        )
        for s in project.sources()
    }
    sources: dict[tuple[bool, str], list[str]] = {}
    feeds = inputs.deliveries.select(OF_SERIES, "name", "source").unique()
    for is_load, name, source in feeds.sort("source").rows():
        sources.setdefault((is_load, name), []).append(source)
    events: dict[str | None, list[object]] = {}
    for series, *event in inputs.events.rows():
        events.setdefault(series, []).append(event)
    known = {name for area in areas for name in area.series}
    if unknown := [name for name in events if name is not None and name not in known]:
        name = min(unknown)
        raise UserError(f'{project.events}: there is no series "{name}". {suggest(name, known)}')

    tables = [state_features(inputs.features, subject) for subject in SUBJECTS]
    places = sorted(area.place.name for area in areas)
    schedules = [
        (task.key, task.issue, task.horizon, task.target) for task in project.task.values()
    ]
    recipes = {
        ("tables", ""): fingerprint(
            DERIVATION_VERSION,
            project.interval.seconds,
            tables,
            measure_type(project),
            inputs.times.corrections,
        ),
        ("calendars", ""): fingerprint(
            places, years, day_lags(project), schedules, HOLIDAYS_VERSION
        ),
    }
    for area in areas:
        stations = [
            (name, weight, [settings[source] for source in sources.get((False, name), [])])
            for name, weight in sorted(area.weights.items())
        ]
        recipes["region", area.name] = fingerprint(area.place.zone, stations, area.unweighted)
        for name in area.series:
            own = [settings[source] for source in sources.get((True, name), [])]
            recipes["series", name] = fingerprint(
                area.place.zone, project.unit, own, events.get(name), events.get(None)
            )
    for name, terms in inputs.totals.sums.items():
        parts = [recipes["series", part] for part in terms]
        recipes["series", name] = fingerprint(recipes["series", name], terms, parts)
    return recipes
