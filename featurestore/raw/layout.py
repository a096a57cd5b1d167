"""How `raw` is stored, and bringing a new or an older warehouse to that."""

from dataclasses import dataclass

from featurestore.project import Kind
from featurestore.sql import statement
from featurestore.storage.database import Connection, run, value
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


def migrate(db: Connection) -> None:
    """Brings a writable store, new or old, to the current format.

    Readers need no migration: the views have the names and columns of format 1's tables.
    """
    version = stored_format(db)
    query = "select count(*) from duckdb_tables() where (schema_name, table_name) = ('raw', 'delivered')"
    if not value(db, query):
        db.execute(statement("schema/raw_tables"))
        for kind, view in RAW_VIEWS.items():
            if version == 1:
                db.execute(
                    statement("migrations/raw_from_format_1", kind=kind, stated_at=view.stated_at)
                )
            db.execute(statement("schema/raw_view", kind=kind, **vars(view)))
    db.execute(statement("schema/reading_tables"))
    if version < STORE.version:
        run(db, "update meta.format set version = :version", version=STORE.version)


def stored_format(db: Connection) -> int:
    return int(value(db, "select version from meta.format"))
