"""What the warehouse has: its features, its series, and how well each feature is filled."""

from math import ceil

from featurestore.datasets.tasks import task_spine, weather_mode
from featurestore.errors import suggest
from featurestore.features.definitions import (
    Age,
    Ahead,
    Calendar,
    Custom,
    Derived,
    External,
    ExternalError,
    Feature,
    Lag,
    Lead,
    State,
    Sun,
    Window,
)
from featurestore.features.join import Join
from featurestore.project import CustomFeature
from featurestore.serving.snapshots import Row, Snapshot, UnknownName, moment
from featurestore.sql import quoted
from featurestore.storage.database import Connection, fetch, value

_SERIES_SAMPLED = 20


def listing(snapshot: Snapshot) -> list[Row]:
    return [_entry(feature) for feature in snapshot.features]


def series_listing(snapshot: Snapshot) -> list[Row]:
    with snapshot.connection() as db:
        found = fetch(
            db,
            "select series, region, timezone, unit, epoch_us(first_at), epoch_us(last_at) "
            "from meta.series order by series",
        )
    names = ["series", "region", "timezone", "unit", "first_at", "last_at"]
    return [dict(zip(names, (*row[:4], *map(moment, row[4:])), strict=True)) for row in found]


def describe(snapshot: Snapshot, name: str) -> Row:
    known = {feature.name: feature for feature in snapshot.features}
    if name not in known:
        raise UnknownName(f'There is no feature "{name}". {suggest(name, known)}')
    feature, about = known[name], _entry(known[name])
    table, measures = origin(feature)
    about["definition"] = repr(feature.definition)
    with snapshot.connection() as db:
        if isinstance(feature.definition, Custom):
            own = next(own for own in snapshot.project.custom if own.name == table)
            about |= {"definition": own.text, "file": f"features/{own.file}"}
            measures = _columns_named(db, own)
        elif isinstance(feature.definition, Derived):
            about["definition"] = feature.definition.expression
        elif table:
            about["sources"] = _sources(snapshot, table, measures[0])
        about["inputs"] = measures
        return about | freshness(db, feature, table, measures) | _nulls(db, snapshot, feature)


def _entry(feature: Feature) -> Row:
    facts = ("name", "kind", "group", "unit", "description")
    return {fact: getattr(feature, fact) for fact in facts}


def origin(feature: Feature) -> tuple[str | None, list[str]]:
    """The table that it is read from, in `features` or `history`, and the measure."""
    match feature.definition:
        case State(table, measure) | Lag(table, measure):
            return table, [measure]
        case Window(measure):
            return "weather", [measure]
        case Ahead(source) | External(source) | ExternalError(source):
            return "load", [source]
        case Custom(name):
            return name, []
        case Derived(inputs=inputs):
            return None, [used.name for used in inputs]
        case Calendar() | Lead() | Sun():
            return None, ["calendar"]
        case Age(table):
            return table, [table]
    return "load", ["load"]


def _sources(snapshot: Snapshot, table: str, measure: str) -> list[str]:
    measure = "load" if table == "energy" else measure
    return [
        source.label
        for source in snapshot.project.sources()
        if measure == source.label
        or (source.kind != "load_forecast" and measure in (source.measure, *source.extras))
    ]


def _columns_named(db: Connection, own: CustomFeature) -> list[str]:
    from featurestore.features.custom.files import words

    columns = db.sql("from readings").columns
    return [name for name in columns if name in words(own) - {"series", "valid_at"}]


def freshness(db: Connection, feature: Feature, table: str | None, measures: list[str]) -> Row:
    """When it last got a value, and the newest time that its values describe."""
    if table is None:
        return {"available_at": None, "valid_at": None}
    rows = f"history.{table} where measure = :measure"
    if isinstance(feature.definition, State | Custom):
        rows = f"features.{quoted(table)} where {quoted(feature.name)} is not null"
    [newest] = fetch(
        db,
        f"select epoch_us(max(available_at)), epoch_us(max(valid_at)) from {rows} "
        "and available_at <= now()",
        measure=measures[0] if measures else None,
    )
    return {"available_at": moment(newest[0]), "valid_at": moment(newest[1])}


def _nulls(db: Connection, snapshot: Snapshot, feature: Feature) -> Row:
    project, name = snapshot.project, quoted(feature.name)
    task = next((t for t in project.task.values() if t.resolution or not feature.daily), None)
    match feature.definition:
        case State(table) | Custom(table):
            rows, among = f"features.{quoted(table)}", f"the rows of features.{table}"
        case _ if task:
            series = task.chosen_series or sorted(snapshot.regions)
            sample = series[:: ceil(len(series) / _SERIES_SAMPLED)]
            join = Join(project.interval, weather_mode(project, task))
            rows = f"({join.query(task_spine(task, sample), [feature])})"
            part = f", for {len(sample)} of its series" if sample != series else ""
            among = f"the rows of training.{task.key}{part}"
        case _:
            return {"null_share": None, "null_share_of": "no rows: the project has no task"}
    share = value(db, f"select 1 - count({name}) / nullif(count(*), 0) from {rows}")
    return {"null_share": share, "null_share_of": among}
