"""Tries a user's feature on a few series, to see that each row depends only on what it may.

At sampled rows, its value over the whole series must equal its value over that row's lookback alone.
"""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from featurestore.errors import UserError
from featurestore.features.custom.findings import Cause, Finding, Flawed, differing, typical_size
from featurestore.features.custom.inspection import refuse_windows_ahead
from featurestore.features.custom.readings import (
    known_readings,
    measures,
    steps_back,
    weather_columns,
)
from featurestore.features.custom.runner import ROWS_PER_RUN, Runner
from featurestore.history.grid import SECOND
from featurestore.project import DAY, HOUR, CustomFeature, Project
from featurestore.sql import statement
from featurestore.storage.database import Connection, frame

_SERIES_TRIED = 3
_ROWS_OF_A_KIND = 12
_SPARE_DAYS = 30
_ALL_KNOWN = 7000 * 365 * DAY * SECOND


def sampled_series(db: Connection, count: int, seed: int, text: str = "") -> pl.DataFrame:
    """(series, first, last): one that the text names, those with most gaps and revisions, others."""
    spans = frame(db, statement("features/series_spans"))
    telling = [spans.sort(by, "series", descending=True).head(1) for by in ("gaps", "revisions")]
    named = spans.filter(pl.col("series").is_in(re.findall(r"""(?=['"]([^'"]+)['"])""", text)))
    chosen = pl.concat(
        [named.head(1), *telling, spans.sample(fraction=1.0, shuffle=True, seed=seed)]
    )
    return chosen.unique("series", maintain_order=True).head(count)


@dataclass(frozen=True)
class Trial:
    db: Connection
    project: Project
    runner: Runner
    feature: CustomFeature
    seed: int = 0

    def run(self, *, recent: bool = False) -> tuple[str, ...]:
        """Its columns, if it passes. With `recent`, only the series' last weeks are tried."""
        interval, back = self.project.interval.seconds, steps_back(self.feature, self.project)
        short = 2 * back + _SPARE_DAYS * DAY // interval
        spans = sampled_series(self.db, _SERIES_TRIED, self.seed, self.feature.text).with_columns(
            first=pl.max_horizontal("first", pl.col("last") - (short if recent else ROWS_PER_RUN)),
            piece="series",
            known_at=_ALL_KNOWN,
        )
        if spans.is_empty():
            raise UserError("There is no load to try it on yet.")
        readings = known_readings(self.db, self.project, self.feature, spans)
        samples = readings.with_columns(series="series_name").partition_by("series")
        gapped = self._with_gaps(samples[-1].tail(short))
        findings: dict[str, Finding] = {}
        for sample in (*samples, gapped):
            whole = self.runner.run(self.feature, sample)
            for finding in self._compare(sample, whole, is_made_up=sample is gapped):
                findings.setdefault(finding.column, finding)
            if len(findings) == whole.width:
                break
        if findings:
            raise Flawed(list(findings.values()))
        if self.feature.file.endswith(".sql"):
            refuse_windows_ahead(self.db, self.feature.text)
        return tuple(whole.columns)

    def _compare(
        self, sample: pl.DataFrame, whole: pl.DataFrame, *, is_made_up: bool
    ) -> Iterator[Finding]:
        def finding(
            cause: Cause, column: str, row: int, found: object, expected: object
        ) -> Finding:
            where = column, sample["series"][0], sample["valid_at"][row]
            return Finding(cause, *where, found, expected, self.feature.file, None, is_made_up)

        cuts = self._cuts(sample, whole)
        in_pieces = pl.concat(self._at_ends(sample, part) for part in cuts.partition_by("run"))
        in_company = self._in_company(sample)
        if not whole.columns == in_pieces.columns == in_company.columns:
            raise UserError("Its columns change with the data. Always return the same ones.")
        for column in whole.columns:
            size = typical_size(whole[column])
            wrong = differing(in_pieces[column], whole[column].gather(cuts["last"]), size)
            if not wrong.is_empty():
                valued = wrong.filter(
                    whole[column].gather(cuts["last"].gather(wrong)).is_not_null()
                )
                telling = wrong if valued.is_empty() else valued
                cut = telling[len(telling) // 2]
                first, last = cuts["first"][cut], cuts["last"][cut]
                # Each run differs from the one before it in one way, which names the cause.
                runs: dict[Cause, pl.DataFrame] = {
                    "unstable": sample,
                    "future": sample[: last + 1],
                    "lookback": sample[first : last + 1],
                }
                value = whole[column][last : last + 1]
                for cause, rows in runs.items():
                    row = last - (first if cause == "lookback" else 0)
                    other = self.runner.run(self.feature, rows)[column][row : row + 1]
                    if len(differing(value, other, size)):
                        yield finding(cause, column, last, value[0], other[0])
                        break
                else:
                    yield finding("others", column, last, in_pieces[column][cut], value[0])
            for row in differing(in_company[column], whole[column], size).head(1):
                yield finding("others", column, row, in_company[column][row], whole[column][row])

    def _cuts(self, sample: pl.DataFrame, whole: pl.DataFrame) -> pl.DataFrame:
        """(first, last, run): rows at every weekday and hour, and wherever something is unusual."""
        rows = sample.with_row_index("last").cast({"last": pl.Int64})
        offset = pl.col("local_time") - pl.col("valid_at").dt.replace_time_zone(None)
        quality = pl.col("quality").fill_null("missing")
        gap = pl.any_horizontal(pl.col(self._measures(sample)).is_null())
        unusual = [offset != offset.shift(), pl.col("is_holiday"), pl.col("last") < 2]
        unusual += [gap != gap.shift(), quality != quality.shift(), gap, quality == "interpolated"]
        shuffled = rows.select(
            "last", "weekday", "hour", *(u.alias(str(n)) for n, u in enumerate(unusual))
        )
        shuffled = shuffled.sample(fraction=1.0, shuffle=True, seed=self.seed)
        chosen = [shuffled.unique(["weekday", "hour"], keep="first")["last"]]
        for kind in range(len(unusual)):
            some = shuffled.filter(str(kind))["last"].head(_ROWS_OF_A_KIND)
            chosen += [some - 1, some, some + 1]
        for values in whole:  # A flag that is seldom raised shows at its extremes.
            chosen.append(pl.Series([values.arg_min(), values.arg_max()], dtype=pl.Int64))
        lasts = pl.concat(chosen).drop_nulls().clip(0, rows.height - 1).unique().sort()
        # Only observed rows are ever stored, so the lookback counts from the last of those.
        observed = pl.when(quality == "observed").then("last").forward_fill().fill_null(0)
        first = (observed - steps_back(self.feature, self.project)).clip(0)
        cuts = rows.select("last", first=first)[lasts]
        return cuts.with_columns(run=(pl.col("last") - pl.col("first")).cum_sum() // ROWS_PER_RUN)

    def _at_ends(self, sample: pl.DataFrame, cuts: pl.DataFrame) -> pl.DataFrame:
        rows = cuts.select("last", row=pl.int_ranges("first", pl.col("last") + 1)).explode("row")
        pieces = sample[rows["row"]].with_columns(
            series=pl.col("series") + " #" + rows["last"].cast(pl.String)
        )
        return self.runner.run(self.feature, pieces).filter(rows["row"] == rows["last"])

    def _in_company(self, sample: pl.DataFrame) -> pl.DataFrame:
        """Its values between two other series."""
        ends = steps_back(self.feature, self.project) + 200
        other = sample.with_columns(pl.col(self._measures(sample)) * 1.7 + 11)
        parts = [other.tail(ends), sample, other.head(ends)]
        rows = pl.concat(
            part.with_columns(series=pl.col("series") + f" #{n}") for n, part in enumerate(parts)
        )
        return self.runner.run(self.feature, rows).slice(parts[0].height, sample.height)

    def _with_gaps(self, sample: pl.DataFrame) -> pl.DataFrame:
        """A series that has had no gap yet will have one."""
        chance, row = random.Random(self.seed), pl.int_range(pl.len())
        lengths = [1, 2, 9 * HOUR // self.project.interval.seconds + 1, 2]
        starts = [chance.randrange(sample.height // 2, sample.height) for _ in lengths]
        *empty, filled = (
            row.is_between(s, s + n - 1) for s, n in zip(starts, lengths, strict=True)
        )
        quality = pl.when(filled).then(pl.lit("interpolated")).otherwise("quality")
        return sample.with_columns(quality=quality).with_columns(
            pl.when(~pl.any_horizontal(empty)).then(pl.col(*self._measures(sample), "quality"))
        )

    def _measures(self, sample: pl.DataFrame) -> list[str]:
        names = [*measures(self.project)["load_measures"], *weather_columns(self.project)]
        return [name for name in names if name in sample.columns]
