"""Prints the accuracy tables of docs/models.md, from the projects under examples/.

FEATURESTORE_DATA=... python benchmarks/accuracy.py [--refit 7d] [--pretrained] [EXAMPLE...]
"""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import click
import polars as pl

from featurestore import Store
from featurestore.models.registry import BASELINES, MODELS

EXAMPLES = Path(__file__).parent.parent / "examples"
SHOWN = ["persistence", "last_week", "lightgbm", "blend"]
PRETRAINED = ["chronos", "blend:pretrained=true"]


@dataclass(frozen=True)
class Task:
    title: str
    example: str
    weather: str
    score: str
    key: str | None = None


TASKS = [
    Task("PJME day-ahead", "pjm", "perfect", "mape"),
    Task("PJME day-ahead", "pjm", "past", "mape"),
    Task("France day-ahead", "france", "perfect", "mape"),
    Task("France day-ahead", "france", "past", "mape"),
    Task("GEFCom2012, sum of zones", "gefcom2012", "perfect", "mape"),
    Task("GEFCom2012, 19 zones", "gefcom2012-zones", "perfect", "mape"),
    Task("PJM with its own forecast", "pjm-own-forecast", "past", "mape"),
    Task("ERCOT, 8 zones", "ercot", "forecast", "mape", "day_ahead"),
    Task("ERCOT, 14 days ahead", "ercot", "forecast", "mape", "fortnight"),
    Task("Post-COVID", "post-covid", "forecast", "mae"),
    Task("4 substations", "substations", "perfect", "mae"),
    Task("Solar homes", "solar-homes", "perfect", "mae"),
    Task("PJME hour-ahead", "pjm-hour-ahead", "perfect", "rmse", "hour_ahead"),
    Task("France daily energy", "france-daily", "past", "mae"),
    Task("Household daily", "household", "past", "rmse", "tomorrow"),
]


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_headings(*headings: str) -> None:
    print_row(*headings)
    print("|---" * len(headings) + "|")


def figure(value: float) -> str:
    return f"{value:,.2f}" if value < 100 else f"{value:,.0f}"


def worst_ratio(scores: pl.DataFrame, score: str) -> float:
    """Blend's score over that of the best other default model, on the series where that is highest."""
    by_model = scores.filter(pl.col("model").is_in(list(MODELS)))
    by_model = by_model.pivot("model", index="series", values=score)
    return (by_model["blend"] / by_model.drop("series", "blend").min_horizontal()).max()


def calibration(predictions: pl.DataFrame, zone: str) -> list[str]:
    """Blend's 10-90% coverage, its range over the seasons, and its bias on the highest peaks."""
    day = pl.col("target_at").dt.convert_time_zone(zone).dt.date()
    rows = predictions.filter(model="blend").with_columns(
        day=day,
        season=day.dt.month() % 12 // 3,
        covered=100 * pl.col("actual").is_between("q10", "q90"),
    )
    seasons = rows.group_by("season").agg(pl.mean("covered"))["covered"]
    peaks = rows.group_by("series", "day").agg(pl.max("forecast", "actual"))
    rank = pl.col("actual").rank("ordinal", descending=True)
    highest = peaks.filter((rank <= (pl.len() // 20).clip(1)).over("series"))
    bias = 100 * (highest["forecast"] / highest["actual"] - 1).mean()
    return [
        f"{rows['covered'].mean():.1f}",
        f"{seasons.min():.1f} to {seasons.max():.1f}",
        f"{bias:+.2f}",
    ]


def print_lead_days(predictions: pl.DataFrame) -> None:
    """MAPE by day of lead: blend's, and that of the best baseline on that day."""
    day = (pl.col("target_at") - pl.col("issued_at")).dt.total_days() + 1
    mape = 100 * (pl.col("forecast") / pl.col("actual") - 1).abs().mean()
    by_day = predictions.group_by("model", day=day).agg(mape=mape).sort("day")
    by_model = by_day.pivot("model", index="day", values="mape")
    print()
    print_headings("Lead day", *map(str, by_model["day"]))
    print_row("Best baseline", *map(figure, by_model[BASELINES].min_horizontal()))
    print_row("blend", *map(figure, by_model["blend"]))


def built(example: str, folder: Path) -> Store:
    (folder / example).mkdir(exist_ok=True)
    shutil.copy(EXAMPLES / example / "featurestore.toml", folder / example)
    store = Store(folder / example)
    store.build()
    return store


@click.command()
@click.argument("examples", nargs=-1)
@click.option("--refit", help="Fit again this often, such as 7d.")
@click.option("--pretrained", is_flag=True, help="Add Chronos-2: seconds for every forecast.")
def main(examples: tuple[str, ...], refit: str | None, pretrained: bool) -> None:
    added, fortnight = PRETRAINED if pretrained else [], None
    of_blend = ["Worst series", "10-90%", "By season", "Top peaks' bias %"]
    print_headings("Task", "Weather", "Score", *SHOWN, *added, *of_blend)
    with tempfile.TemporaryDirectory() as scratch:
        for task in (task for task in TASKS if not examples or task.example in examples):
            store = built(task.example, Path(scratch))
            training = store.train(
                task.key, models=[*MODELS, *added], weather=task.weather, refit=refit, save=False
            )
            scores = training.scores.filter(kind="series")
            means = dict(scores.group_by("model").agg(pl.mean(task.score)).rows())
            zone = store.sql("select min(timezone) from meta.series").item()
            print_row(
                task.title,
                f"`{task.weather}`",
                f"{task.score.upper()} {'%' if task.score == 'mape' else training.unit}",
                *(figure(means[model]) for model in (*SHOWN, *added)),
                f"{worst_ratio(scores, task.score):.2f}",
                *calibration(training.predictions.join(scores, "series", "semi"), zone),
            )
            if task.key == "fortnight":
                fortnight = training.predictions
    if fortnight is not None:
        print_lead_days(fortnight)


if __name__ == "__main__":
    main()
