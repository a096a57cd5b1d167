"""A region's weather: the weighted mean of its stations, as it stood at every moment.

When a station is silent, the others are corrected by their mean offsets from the region over the
previous 14 days. While every station reports, the corrections cancel.

The work is done on a panel: a row for each track, step and moment at which anything changed, with
a column for each of the region's stations.
"""

from collections.abc import Iterable
from functools import reduce
from operator import add

import polars as pl

from featurestore.history.grid import Grid
from featurestore.history.versions import in_order, position, running_total, same_as

OFFSET_DAYS = 14
_SCALE = (
    1e6  # Offsets are summed as whole millionths, which can be taken out again without a trace.
)
_ROW = ["track", "step", "available_at"]
MEANS = pl.Schema(
    {
        "track": pl.UInt32,
        **dict.fromkeys(["step", "available_at"], pl.Int64),
        "value": pl.Float64,
        **dict.fromkeys(["stations", "build_id"], pl.Int32),
    }
)


def regional_means(versions: pl.DataFrame, members: pl.DataFrame, grid: Grid) -> pl.DataFrame:
    """(track, step, available_at, value, stations, build_id), from the stations' versions.

    `members` is (region_track, track, weight). Regions with as many stations share a panel.
    """
    members = (
        members.join(versions, on="track", how="semi")
        .sort("region_track", "track")
        .with_columns(
            slot=pl.int_range(pl.len()).over("region_track"), size=pl.len().over("region_track")
        )
    )
    means = [_means(versions, own, grid) for own in members.partition_by("size")]
    return in_order(pl.concat([MEANS.to_frame(), *means]), *_ROW)


def _means(versions: pl.DataFrame, members: pl.DataFrame, grid: Grid) -> pl.DataFrame:
    slots = range(members["size"][0])
    values = [pl.col(f"value {n}") for n in slots]
    weights = [pl.col(f"weight {n}") for n in slots]
    reporting = _sum(w * v.is_not_null() for v, w in zip(values, weights, strict=True))
    weighted = _sum(w * v.fill_null(0) for v, w in zip(values, weights, strict=True))
    panel = _panel(versions, members).with_columns(
        value=pl.when(reporting > 0).then(weighted / reporting).round(10),
        stations=pl.sum_horizontal(value.is_not_null() for value in values).cast(pl.Int32),
    )
    is_incomplete = pl.col("stations") < len(slots)
    if panel.select(is_incomplete.any()).item():
        window = OFFSET_DAYS * grid.per_day
        panel = _with_offsets(_with_later_moments(panel, is_incomplete, window), slots, window)
        # Weighted offsets add up to zero, so taking off the reporters' is adding the silent ones'.
        silent = _sum(pl.col(f"offset {n}") * values[n].is_null() * weights[n] for n in slots)
        panel = panel.with_columns(pl.col("value") + silent / reporting)
    return panel.select(MEANS.names()).filter(~same_as(-1, "track", "step", "value", "stations"))


def _sum(terms: Iterable[pl.Expr]) -> pl.Expr:
    """Stations are added in turn, so that absent ones change no bit of the sum."""
    return reduce(add, terms)


def _panel(versions: pl.DataFrame, members: pl.DataFrame) -> pl.DataFrame:
    """Each station's `weight N`, and its `value N` as it stood; null where it had none."""
    # NaN marks "nothing" while null marks "no news", through which a value is carried forward.
    reports = versions.join(members, on="track", maintain_order="left").select(
        "step",
        "available_at",
        "build_id",
        "slot",
        pl.col("value").fill_null(float("nan")),
        track="region_track",
    )
    reports = in_order(reports.with_columns(at=position()), "at", "available_at", "build_id")
    reports = reports.with_columns(row=(~same_as(-1, "at", "available_at")).cum_sum() - 1)
    panel = reports.filter(~same_as(1, "row")).select(*_ROW, "build_id")
    opening = pl.when(~same_as(-1, "track", "step")).then(float("nan"))
    for (slot,), own in (
        reports.select("slot", "row", "value").partition_by("slot", as_dict=True).items()
    ):
        news = own["value"].clear(panel.height).scatter(own["row"], own["value"])
        stations = members.filter(slot=slot)
        weight = pl.col("track").replace_strict(stations["region_track"], stations["weight"])
        panel = panel.with_columns(
            pl.coalesce(news, opening).forward_fill().fill_nan(None).alias(f"value {slot}"),
            weight.alias(f"weight {slot}"),
        )
    return panel


def _with_later_moments(panel: pl.DataFrame, is_incomplete: pl.Expr, window: int) -> pl.DataFrame:
    """Repeats a step that lacked a station at each later moment at which its window changed.

    Adds `moment`, which numbers the tracks' distinct times in order.
    """
    panel = panel.with_columns(moment=pl.struct("track", "available_at").rank("dense"))
    lacking = (
        panel.filter(is_incomplete)
        .filter(~same_as(-1, "track", "step"))
        .select("step", at=position(), since="moment")
    )
    steps, since = pl.lit(lacking["at"]), pl.lit(lacking["since"].cum_min(reverse=True))
    # A moment's changes reach the steps up to a window after them that were known by then.
    first = steps.search_sorted(pl.col("earliest"), "right")
    end = pl.min_horizontal(
        steps.search_sorted(pl.col("latest") + window, "right"),
        since.search_sorted(pl.col("moment")),
    )
    reached = (
        panel.group_by("track", "available_at", "moment")
        .agg(earliest=position().min(), latest=position().max())
        .filter(first < end)
        .with_columns(row=pl.int_ranges(first, end))
        .explode("row")
    )
    later = reached.hstack(lacking[reached["row"]]).filter(pl.col("moment") > pl.col("since"))
    return (
        pl.concat(rows.select(*_ROW, "moment") for rows in (panel, later))
        .unique()
        .sort(_ROW)
        .join_asof(panel.drop("moment"), on="available_at", by=_ROW[:2], check_sortedness=False)
    )


def _with_offsets(panel: pl.DataFrame, slots: range, window: int) -> pl.DataFrame:
    """Adds each station's `offset N`: its mean deviation in the window, as known at the moment.

    A window's sum at a moment is its final sum, less the changes that came after that moment.
    """
    # An interval says more about the region the more stations it has. Without this weight, the
    # offsets would fade from the first hour of an outage.
    trust = pl.col("stations").cast(pl.Int64).clip(upper_bound=6) ** 6
    terms = {"trust": trust}
    for n in slots:
        deviation = (pl.col(f"value {n}") - pl.col("value")).fill_null(0).clip(-1e9, 1e9)
        terms[f"offset {n}"] = (deviation * _SCALE).round().cast(pl.Int64) * trust
    term = pl.col(*terms)
    change = term - pl.when(same_as(-1, "track", "step")).then(term.shift()).otherwise(0)

    def window_sum(within: str) -> pl.Expr:
        return term.rolling_sum_by(position(within), f"{window}i", closed="left").fill_null(0)

    changes = panel.with_columns(**terms).select("track", "step", "moment", change.name.keep())
    final = changes.select(window_sum("track"))
    came_later = (
        changes.with_columns(window_sum("moment"))
        .reverse()
        .select(running_total(pl.col(name), "track", "step") - pl.col(name) for name in terms)
        .reverse()
    )
    offsets = pl.exclude("trust") / (pl.col("trust").clip(lower_bound=1) * _SCALE)
    return panel.hstack((final - came_later).select(offsets))
