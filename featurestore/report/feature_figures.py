"""Pictures of a task's features: how they overlap, and which the model relies on."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from featurestore.report import figures
from featurestore.report.figures import BLUE, GREEN, GREY, ORANGE, Figure, axes, line

_MOST_FEATURES = 12
_GROUP_COLORS = {"load": BLUE, "weather": ORANGE, "calendar": GREEN}


def importance_figures(table: pl.DataFrame, model: str, unit: str) -> Iterator[Figure]:
    """From `fs explain`'s table."""
    is_group = pl.col("feature") == "all " + pl.col("group")
    for title, what, rows in (
        ("Permutation importance", "one feature", table.filter(~is_group).head(_MOST_FEATURES)),
        ("Feature importance by kind", "a whole kind of features", table.filter(is_group)),
    ):
        colors = [_GROUP_COLORS.get(group, GREY) for group in rows["group"]]
        caption = f"How much {model}'s test error rises when {what} is shuffled."
        names, sizes = rows["feature"], rows["mae_increase"]
        yield figures.ranking(title, caption, names, sizes, f"Rise in MAE ({unit})", colors)


def stations_figure(stations: pl.DataFrame) -> Figure:
    heaviest = stations.sort("weight", "station", descending=[True, False]).head(_MOST_FEATURES)
    caption = "The heaviest stations in the temperature that this series' fit learned to use."
    names, shares = heaviest["station"], 100 * heaviest["weight"]
    return figures.ranking("Learned station weights", caption, names, shares, "Weight (%)", ORANGE)


def overlap_figures(rows: pl.DataFrame, important: list[str]) -> Iterator[Figure]:
    """`rows` has the features and `actual`. The important ones' correlations are shown first."""
    numbers = rows.select(pl.selectors.numeric() | pl.selectors.boolean()).cast(pl.Float64)
    usual = [column.name for column in numbers if column.count() > 0.8 * len(column)]
    complete = numbers.select(usual).drop_nulls()
    names = [c.name for c in complete if c.n_unique() > 1 and c.name != "actual"]
    if len(names) < 2 or complete["actual"].n_unique() < 2:
        return
    components = PCA().fit(scale(complete.select(names).to_numpy()))
    share = 100 * components.explained_variance_ratio_.cumsum()
    needed = int(np.searchsorted(share, 90)) + 1
    counts = range(1, len(share) + 1)
    yield Figure(
        "Principal components",
        f"Standardised, these {len(names)} features need {needed} for 90% of their variance.",
        [
            line([1, len(names)], [90, 90], color=GREY, width=1, dash="dot"),
            line(counts, share, mode="lines+markers"),
        ],
        axes("Components", {"title": "Cumulative variance (%)", "range": [0, 102]}),
        height=380,
    )
    ranked = dict.fromkeys(name for name in (*important, *names) if name in names)
    shown = ["actual", *list(ranked)[: _MOST_FEATURES - 3]]
    cells = np.corrcoef(complete.select(shown).to_numpy(), rowvar=False).round(2).tolist()
    # Columns go by number and the scale lies flat, which leaves room for the names on a phone.
    numbers_of = range(1, len(shown) + 1)
    labels = [f"{name}  {number}" for number, name in enumerate(shown, 1)]
    grid = figures.heatmap(numbers_of, labels, cells, 1, "Correlation")
    grid["colorbar"] |= {"orientation": "h", "title": {"text": "Correlation", "side": "top"}}
    ticks = {"title": "", "dtick": 1, "tickfont": {"size": 9}, "tickangle": 0}
    yield Figure(
        "Feature correlations",
        "Of the actual and the features that matter most. Columns go by number.",
        [grid],
        axes(ticks, ticks | {"autorange": "reversed"}, hovermode="closest"),
        height=380,
    )
