"""How `raw` is stored, and bringing a new or an older warehouse to that."""

from dataclasses import dataclass

from featurestore.project import Kind
from featurestore.sql import statement
from featurestore.storage.database import Connection, value
from featurestore.storage.formats import STORE


@dataclass(frozen=True)
class RawView:
    """What one kind's view calls a value's owner, and the time at which it was stated."""

    name: str
    stated_at: str


RAW_VIEWS: dict[Kind, RawView] = {
    "load": RawView("series", "available_at"),
    "weather": RawView("station", "available_at"),
    "weather_forecast": RawView("station", "issued_at"),
    "known_ahead": RawView("series", "available_at"),
    "load_forecast": RawView("series", "issued_at"),
}


def lay_out_raw(db: Connection) -> None:
    """On a draft. Reading needs none of it, since the views are what format 1 had as tables."""
    if value(
        db,
        "select count(*) from duckdb_tables() where (schema_name, table_name) = ('raw', 'delivered')",
    ):
        return
    is_format_1 = value(db, "select version from meta.format") == 1
    db.execute(statement("schema/raw_tables"))
    for kind, view in RAW_VIEWS.items():
        if is_format_1:
            db.execute(
                statement("migrations/raw_from_format_1", kind=kind, stated_at=view.stated_at)
            )
        db.execute(statement("schema/raw_view", kind=kind, **vars(view)))
    db.execute(f"update meta.format set version = {STORE.version}")
