"""Clears the stored rows that a recompute replaces, and finds those that it still depends on.

Each is a scan of a whole table, so it is done once for all batches.
"""

from dataclasses import dataclass

import polars as pl

from featurestore.features.catalog import state_features
from featurestore.features.definitions import State, Subject
from featurestore.history.grid import MICROSECONDS, UTC_TIME, Grid
from featurestore.history.versions import STEPS_PER_TRACK
from featurestore.pipeline.inputs import BEGINNING, Inputs, Since
from featurestore.pipeline.new_rows import OWNER, Edge, SubjectTables
from featurestore.pipeline.regions import Area
from featurestore.pipeline.tables import measure_type
from featurestore.project import DAY, HOUR
from featurestore.sql import statement
from featurestore.storage.database import Connection, frame, run

# A new value changes the gap before it, and a weather reading the grid point nearest to it.
_REACHES_BACK = 8 * HOUR * MICROSECONDS


@dataclass(frozen=True)
class Cut(SubjectTables):
    """What is left of a batch's stored rows once those to be recomputed are deleted.

    `starts` is (name, since_step, since_at): from where each series' or region's rows are gone.
    `earlier` has the versions before that on which the new state depends.
    """

    starts: pl.DataFrame
    earlier: pl.DataFrame

    def edge(self, tracks: pl.DataFrame) -> Edge:
        tracks = tracks.join(self.starts, on="name").sort("track")
        earlier = self.earlier.join(tracks, on=["name", "measure"])
        earlier = earlier.select(Edge.EARLIER.names())
        return Edge(self.subject, self.grid, self.measures, self.features, tracks, earlier)


def cut_back(
    db: Connection, inputs: Inputs, subject: Subject, batches: list[tuple[str, Since]]
) -> list[Cut]:
    """Deletes each batch's rows from its times on. A batch is of one time zone."""
    if not batches:
        return []
    seconds = DAY if subject == "energy" else inputs.project.interval.seconds
    grids = [Grid(seconds, zone) for zone, _ in batches]
    starts = [_starts(since, grid) for (_, since), grid in zip(batches, grids, strict=True)]
    everyone = pl.concat(own.with_columns(batch=number) for number, own in enumerate(starts))
    names = {"table": subject, "key": OWNER[subject]}
    deletion = statement("pipeline/delete_recomputed", **names)
    run(db, deletion, earliest=everyone["since_at"].min(), starts=everyone)

    features = state_features(inputs.features, subject)
    earlier = _earlier_versions(db, names, everyone, features, grids[0].per_day)
    parts, measures = earlier.partition_by("batch", as_dict=True), measure_type(inputs.project)
    return [
        Cut(subject, grid, measures, features, own, parts.get((number,), earlier.clear()))
        for number, (grid, own) in enumerate(zip(grids, starts, strict=True))
    ]


def cut_back_stations(db: Connection, cut: Cut, areas: list[Area]) -> pl.DataFrame:
    """Deletes the own rows of the cut regions' stations. Returns (track, name, since_step)."""
    since_step = dict(cut.starts.select("name", "since_step").rows())
    starts = pl.DataFrame(
        [
            (name, since_step[a.name])
            for a in areas
            if a.name in since_step
            for name in a.unweighted
        ],
        schema={"name": pl.String, "since_step": pl.Int64},
        orient="row",
    )
    starts = starts.group_by("name").min().sort("name").with_row_index("track")
    if not starts.is_empty():
        run(db, statement("pipeline/delete_stations"), timezone=cut.grid.zone, starts=starts)
    return starts


def _starts(since: Since, grid: Grid) -> pl.DataFrame:
    return (
        pl.DataFrame({"name": list(since), "at": list(since.values())})
        .select("name", since_step=grid.step(pl.col("at") - _REACHES_BACK))
        .with_columns(since_at=grid.start(pl.col("since_step")).cast(UTC_TIME))
    )


def _earlier_versions(
    db: Connection,
    names: dict[str, str],
    starts: pl.DataFrame,
    features: dict[str, State],
    per_day: int,
) -> pl.DataFrame:
    """The stored versions that the new state needs. Only a silent track's are not recent."""
    reach = max((state.steps for state in features.values()), default=0)
    measures = pl.Series("measure", [s.measure for s in features.values()], pl.String).unique()
    tracks = starts.filter(pl.col("since_at").cast(pl.Int64) > BEGINNING)
    tracks = tracks.join(measures.to_frame(), how="cross").with_row_index("track")
    among = tracks  # Those for which the search has not yet gone back far enough.
    found = pl.DataFrame(schema=Edge.EARLIER)
    for back in (reach + 7 * per_day, STEPS_PER_TRACK):
        if among.is_empty():
            break
        query = statement("pipeline/state_inputs", back=back, reach=reach, **names)
        floor = among.select(pl.min("since_step") - back).item()
        rows = frame(db, query, floor=floor, recomputed=among).filter(
            pl.col("is_complete") | (back == STEPS_PER_TRACK)
        )
        found = pl.concat([found, rows.drop("is_complete")])
        among = among.join(rows, on="track", how="anti")
    return found.join(tracks.select("track", "name", "measure", "batch"), on="track").drop("track")
