"""The views and comments that make the warehouse useful without this package."""

from featurestore.datasets.tasks import chosen_features, task_spine, weather_mode
from featurestore.features.bounds import Bounds
from featurestore.features.catalog import catalog
from featurestore.features.custom.readings import measures, readings_columns
from featurestore.features.join import Join
from featurestore.project import Project
from featurestore.sql import quoted, statement
from featurestore.storage.comments import comment_all
from featurestore.storage.database import Connection, insert


def create_views(db: Connection, project: Project) -> None:
    features = catalog(project)
    db.execute(statement("pipeline/clean"))
    db.execute(statement("pipeline/readings", **readings_columns(project)))
    state = [feature for feature in features if feature.kind == "state"]
    spine = "select series, t::timestamptz as issued_at from meta.series"
    at_once = Join(project.interval, "past").query(spine, state, Bounds(issued_at="t::timestamptz"))
    db.execute(statement("pipeline/as_of", join=at_once))

    db.execute("drop schema if exists training cascade; create schema training")
    about_tables = {
        f"features.{own.name}": f"The state that features/{own.file} gives, each time it changed or "
        "expired. ASOF JOIN on available_at."
        for own in project.custom
    }
    for task in project.task.values():
        mode = weather_mode(project, task)
        join = Join(project.interval, mode).query(task_spine(task), chosen_features(project, task))
        db.execute(statement("pipeline/training", task=quoted(task.key), join=join))
        about_tables[f"training.{task.key}"] = (
            f"A row per series, issue ({task.issue}) and observed target ({task.horizon}), with the "
            f"features known at the issue. Weather mode: {mode}."
        )

    db.execute("delete from meta.catalog")
    rows = (
        {
            "name": f.name,
            "kind": f.kind,
            "subject": f.group,
            "unit": f.unit,
            "description": f.description,
        }
        for f in features
    )
    insert(db, "meta.catalog", *rows)
    about_columns = {
        name: f"The further measurement {name}, in its source's unit."
        for names in measures(project).values()
        for name in names[1:]
    } | {f.name: f.description + (f" In {f.unit}." if f.unit else "") for f in features}
    comment_all(db, about_tables, about_columns)
