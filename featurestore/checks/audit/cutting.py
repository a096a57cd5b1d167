"""A scratch warehouse in which each case is a series that has only what was known at its issue."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import polars as pl

from featurestore.features.totals import Totals
from featurestore.history.feeds import Feeds, tracks_of
from featurestore.history.grid import MICROSECONDS
from featurestore.pipeline.inputs import BEGINNING, Inputs
from featurestore.pipeline.recompute import WEATHER_LOOKBACK, recompute
from featurestore.pipeline.regions import Area, lay_out
from featurestore.pipeline.tables import derived_tables
from featurestore.project import DAY, SERIES_KINDS, Kind
from featurestore.storage.database import Connection, append, connect, frame, run


@dataclass(frozen=True)
class CutInputs(Inputs):
    """`copies` is (copy, name, case, is_series, known_at, head_at): each copy's original and cut.

    `totals` only says which cases are sums. Their values are those of the `original` inputs.
    """

    store: Connection
    original: Inputs
    copies: pl.DataFrame

    def feeds(self, db: Connection, kind: Kind, since: dict[str, int]) -> Feeds | None:
        copies = self.copies.filter(
            pl.col("copy").is_in(list(since)), pl.col("is_series") == (kind in SERIES_KINDS)
        )
        whole = super().feeds(self.store, kind, dict.fromkeys(copies["name"], BEGINNING))
        cut = whole and self._cut(whole, copies)
        return None if cut is None or cut.values.is_empty() else cut

    def summed(self, db: Connection, since: dict[str, int]) -> Feeds:
        copies = self.copies.filter(pl.col("copy").is_in(list(since)))
        whole = self.original.summed(self.store, dict.fromkeys(copies["name"], BEGINNING))
        return self._cut(whole, copies)

    def _cut(self, whole: Feeds, copies: pl.DataFrame) -> Feeds:
        table = (
            whole.table.rename({"feed": "original"})
            .join(copies, on="name")
            .with_columns(name="copy")
            .sort("name", "measure", "source")
            .with_row_index("feed")
            .with_columns(track=pl.struct("name", "measure").rle_id().cast(pl.UInt32))
        )
        of_feed = whole.values.partition_by("feed", as_dict=True)
        parts = [whole.values.clear()]
        for _, own in table.group_by("case", maintain_order=True):
            known = [
                of_feed[original,]
                .filter(pl.col("available_at") <= known_at)
                .with_columns(feed=pl.lit(feed, whole.values.schema["feed"]))
                for feed, original, known_at in own.select("feed", "original", "known_at").rows()
                if (original,) in of_feed
            ]
            newest = [rows["valid_at"][-1] for rows in known if not rows.is_empty()]
            oldest = min([own["head_at"][0], *newest]) - self._reach
            parts += [rows.filter(pl.col("valid_at") >= oldest) for rows in known]
        values = pl.concat(parts).sort("feed", maintain_order=True)
        return Feeds(table, tracks_of(table), values)

    @property
    def _reach(self) -> int:
        """How far before a feed's newest value any feature can depend on it."""
        added = [*self.project.features.lags, *self.project.features.windows]
        spans = [14 * DAY, *(s.seconds for s in added), *(c.lookback for c in self.project.custom)]
        return (max(spans) + DAY) * MICROSECONDS + WEATHER_LOOKBACK


@contextmanager
def as_known(store: Connection, inputs: Inputs, cases: pl.DataFrame) -> Iterator[Connection]:
    """Each case's series and region are named as the case is."""
    project = inputs.project
    regions = {area.name: area for area in lay_out(inputs)[0]}
    areas, copies = [], []
    for case, name, region, known_at, head_at in _with_heads(store, cases).rows():
        own = regions[region]
        weights = {f"{case} {station}": weight for station, weight in own.weights.items()}
        areas.append(Area(case, own.place, [case], weights))
        copies.append((case, name, case, True, known_at, head_at))
        copies += [(f"{case} {s}", s, case, False, known_at, head_at) for s in own.weights]
    for_all = pl.col("series").is_null()
    named = inputs.events.join(cases.select("series", "case"), on="series")
    events = [inputs.events.filter(for_all), named.with_columns(series="case").drop("case")]
    columns = ["copy", "name", "case", "is_series", "known_at", "head_at"]
    sums = inputs.totals.sums
    totals = Totals(
        {case: sums[name] for case, name in cases["case", "series"].rows() if name in sums}
    )
    cut = CutInputs(
        **vars(replace(inputs, events=pl.concat(events), totals=totals)),
        store=store,
        original=inputs,
        copies=pl.DataFrame(copies, columns, orient="row"),
    )
    with connect() as db:
        db.execute("create schema meta;" + derived_tables(project))
        days = frame(store, "from features.calendar")
        run(db, "create table features.calendar as from days", days=days)
        append(db, "meta.series", cases.select("calendar", series="case", region="case"))
        by_zone = cases.group_by("timezone").agg("case").rows()
        batches = [(zone, dict.fromkeys(names, BEGINNING)) for zone, names in by_zone]
        recompute(db, cut, areas, dict.fromkeys(cases["case"], BEGINNING), batches)
        yield db


def _with_heads(store: Connection, cases: pl.DataFrame) -> pl.DataFrame:
    """With the newest good value's time, which may be long before the newest delivered one's."""
    return frame(
        store,
        'select "case", cases.series, region, epoch_us(issued_at) as known_at, '
        "epoch_us(least(issued_at, state.valid_at)) as head_at from cases asof left join "
        "(from features.load semi join cases using (series)) as state "
        "on state.series = cases.series and state.available_at <= cases.issued_at",
        cases=cases,
    )
