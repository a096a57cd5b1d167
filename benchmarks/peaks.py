"""Prints the figures of docs/peaks.md, from the projects under examples/.

FEATURESTORE_DATA=... python benchmarks/peaks.py [--validation] [days] [years] [study]

With --validation it takes earlier years, on which settings may be chosen.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import polars as pl

from featurestore import Store

EXAMPLES = Path(__file__).parent.parent / "examples"
VALIDATION_DAYS = {"pjm": ("2012-01-01", "2014-12-31"), "france": ("2018-01-01", "2019-12-31")}
STUDY = {"Prophet": (6616.97, 5181.91, 16.51), "XGBoost": (3726.8, 2902.29, 9.16)}


def built(folder: Path, example: str) -> Store:
    if not (folder / example).exists():
        (folder / example).mkdir()
        shutil.copy(EXAMPLES / example / "featurestore.toml", folder / example)
    store = Store(folder / example)
    store.build()
    return store


def print_table(headings: list[str], rows: list[list[str]]) -> None:
    print("\n|", " | ".join(headings), "|\n" + "|---" * len(headings) + "|")
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)


def coverage(periods: pl.DataFrame, name: str) -> str:
    inside = pl.col(f"actual_{name}").is_between(f"{name}_q10", f"{name}_q90")
    return f"{100 * periods.select(inside.mean()).item():.1f}"


def high_peak(store: Store, before: str) -> float:
    """The 90th percentile of the daily peaks before a day."""
    days = (
        "select max(value) as peak from history.load join features.calendar using (valid_at) "
        f"where quality = 'observed' and local_date < '{before}' group by local_date"
    )
    return store.sql(f"select quantile_cont(peak, 0.9) from ({days})").item()


def days(folder: Path, validation: bool) -> None:
    """Day-ahead energy and peak, and the odds of a high peak by fifths of their range."""
    covered, odds = [], []
    for example, weather in (("pjm", "perfect"), ("pjm", "past"), ("france", "perfect")):
        store = built(folder, example)
        first, last = VALIDATION_DAYS[example] if validation else (None, None)
        above = high_peak(store, first or "2015-04-11") if example == "pjm" else None
        asked = {"test_from": first, "test_to": last, "by": "day", "above": above}
        training = store.train(models=["blend"], weather=weather, save=False, **asked)
        found = training.periods.filter(model="blend", covered=1)
        cells = [coverage(found, name) for name in ("energy", "peak")]
        covered.append([example, f"`{weather}`", f"{found.height:,}", *cells])
        if above:
            fifths = found.group_by(fifth=(pl.col("p_above") * 5).floor().clip(0, 4)).agg(
                pl.len(), pl.mean("p_above"), (pl.col("actual_peak") > above).mean()
            )
            odds += [
                [
                    f"`{weather}`, {above:,.0f} MW",
                    f"{20 * fifth:.0f} to {20 * fifth + 20:.0f}",
                    *(f"{count:,}", f"{100 * said:.1f}", f"{100 * occurred:.1f}"),
                ]
                for fifth, count, said, occurred in fifths.sort("fifth").rows()
            ]
    print_table(["Data", "Weather", "Days", "Energy in 10-90%", "Peak in 10-90%"], covered)
    print_table(["PJME above", "`p_above` %", "Days", "Its mean", "Occurred"], odds)


def years(folder: Path, validation: bool) -> None:
    """Each year from its 1 January."""
    store = built(folder, "pjm")
    scores = {
        str(year): store.outlook(first=f"{year}-01-01", last=f"{year}-12-31").scores
        for year in (range(2010, 2015) if validation else range(2015, 2018))
    }
    scores["Mean"] = pl.concat(scores.values()).mean()
    figures = ("pinball", ",.0f"), ("coverage", ".1f"), ("mape", ".2f"), ("bias", "+,.0f")
    rows = [
        [year, *(f"{own[n].item():{form}}" for n, form in figures)] for year, own in scores.items()
    ]
    print_table(["PJME", "Pinball, MW", "10-90%", "MAPE %", "Bias, MW"], rows)


def study(folder: Path, validation: bool) -> None:
    """All from 2015 on in one go, from the calendar alone and from past weather."""
    first, last = ("2011-01-01", "2014-08-02") if validation else ("2015-01-01", "2018-08-02")
    found = {} if validation else {f"The study's {name}": own for name, own in STUDY.items()}
    for title, example, task in (
        ("calendar only", "pjm-calendar", "with_holidays"),
        ("past years' weather", "pjm", None),
    ):
        scores = built(folder, example).outlook(task, first=first, last=last).scores
        found[f"`fs outlook`, {title}"] = scores.select("rmse", "mae", "mape").row(0)
    rows = [[name, f"{a:,.0f}", f"{b:,.0f}", f"{c:.2f}"] for name, (a, b, c) in found.items()]
    print_table([f"PJME, {first} to {last}", "RMSE", "MAE", "MAPE %"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        parts = [part for part in (days, years, study) if part.__name__ in sys.argv]
        for part in parts or (days, years, study):
            part(Path(scratch), "--validation" in sys.argv)
