"""Whether one forecast's errors are smaller than another's by more than chance.

It is the Diebold-Mariano test on each whole day's mean absolute error, since a day's errors go
together. Neighbouring days' do too, so the variance is the equal-weighted cosine estimate, for which
the statistic has Student's t distribution.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import stdtr  # type: ignore[import-untyped]

from featurestore.features.totals import read_totals
from featurestore.project import Project
from featurestore.runs.saved import BACKTEST_FILE, Run, read_run
from featurestore.storage.database import Connection
from featurestore.storage.results import Results

FEWEST_DAYS = 7
_LEVEL = 0.05


@dataclass(frozen=True)
class Comparison:
    """`difference` is the challenger's MAE less the champion's, on the `days` that both forecast."""

    champion: str
    challenger: str
    days: int
    difference: float | None
    p_value: float | None

    def __str__(self) -> str:
        if self.difference is None:
            return f"No rows are kept that both {self.challenger} and {self.champion} forecast."
        said = (
            f"On {self.days:,} common days, the MAE of {self.challenger} is {abs(self.difference):,.4g} "
            f"{'higher' if self.difference > 0 else 'lower'} than that of {self.champion}"
        )
        if self.p_value is None:
            return f"{said}. It takes {FEWEST_DAYS} days to tell that from chance."
        verdict = "is beyond chance" if self.p_value < _LEVEL else "may be chance"
        return f"{said}. That {verdict} (Diebold-Mariano test, p = {self.p_value:.2g})."


def diebold_mariano(rows: pl.DataFrame, champion: str, challenger: str) -> Comparison:
    """From rows of `local_date`, and of the errors `champion` and `challenger`."""
    loss = pl.col("challenger").abs() - pl.col("champion").abs()
    days = rows.group_by("local_date").agg(loss=loss.mean()).sort("local_date")["loss"].to_numpy()
    difference = rows.select(loss.mean()).item()
    p_value = _p_value(days) if len(days) >= FEWEST_DAYS else None
    return Comparison(champion, challenger, len(days), difference, p_value)


def _p_value(losses: np.ndarray) -> float:
    """Two-sided, for a mean of zero."""
    count = len(losses)
    terms = max(int(0.4 * count ** (2 / 3)), 2)
    waves = np.cos(np.pi * np.outer(np.arange(1, terms + 1), np.arange(count) + 0.5) / count)
    variance = np.mean((waves @ losses) ** 2) * 2 / count
    if not variance:
        return float(not losses.any())
    return float(2 * stdtr(terms, -abs(losses.mean()) * np.sqrt(count / variance)))


def compare_runs(
    db: Connection, results: Results, project: Project, numbers: Sequence[int]
) -> dict[int, Comparison]:
    """By run: its best model against that of the first run, on the backtest rows that both have."""
    first, *others = (read_run(results, None, number) for number in dict.fromkeys(numbers))
    derived, comparisons = read_totals(db).derived, {}
    for other in others:
        names = [f"run {run.run_id}'s {run.best_model}" for run in (first, other)]
        files = [run.models[run.best_model].path.with_name(BACKTEST_FILE) for run in (first, other)]
        if not (_is_alike(first, other) and all(file.exists() for file in files)):
            comparisons[other.run_id] = Comparison(names[0], names[1], 0, None, None)
            continue
        keys, error = ["series", "issued_at", "target_at"], pl.col("forecast") - pl.col("actual")
        champion, challenger = (pl.scan_parquet(file, glob=False) for file in files)
        day = pl.col("target_at").dt.convert_time_zone(str(project.timezone)).dt.date()
        rows = (
            champion.select(*keys, champion=error, local_date=day)
            .join(challenger.select(*keys, challenger=error), on=keys)
            .collect()
        )
        comparisons[other.run_id] = diebold_mariano(bottom_rows(rows, derived), *names)
    return comparisons


def bottom_rows(rows: pl.DataFrame, derived: set[str]) -> pl.DataFrame:
    """The rows without those of totals, which would count their parts again; unless that is all."""
    kept = rows.filter(~pl.col("series").is_in(pl.Series(list(derived), dtype=pl.String).implode()))
    return rows if kept.is_empty() else kept


def _is_alike(one: Run, other: Run) -> bool:
    return (one.schedule, one.unit) == (other.schedule, other.unit)
