"""Follows docs/tutorial.md block by block, on the real files."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

import duckdb
import polars as pl
import pytest
from support import DAY, ROOT, hours, utc

from featurestore import Store

PAGE = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
# A block with a name after its language is a file to save. `text` is the output of the one before.
BLOCKS = re.findall(r"^```(\w+) ?(\S*)\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
NUMBER = r"-?\d[\d,]*(\.\d+)?"


@dataclass
class Walk:
    folder: Path
    printed: dict[str, str] = field(default_factory=dict)  # By block.
    quoted: list[tuple[str, str]] = field(default_factory=list)  # Shown, and printed.
    replaced: dict[str, str] = field(default_factory=dict)

    def output_of(self, words):
        [printed] = [text for code, text in self.printed.items() if words in code]
        return printed


def run(language, code, folder):
    if language == "sql":
        with duckdb.connect("warehouse/store.duckdb", read_only=True) as plain:
            return "\n".join(" ".join(map(str, row)) for row in plain.execute(code).fetchall())
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        {"sh": ["sh", "-ec", code], "python": [sys.executable, "-c", code]}[language],
        cwd=folder,
        env=os.environ | {"PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == code.count("# exits with 1"), done.stdout + done.stderr
    assert not re.search("Error|Traceback|Guessed|Fallback", done.stderr), done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def walk(real_data, tmp_path_factory):
    walk, printed = Walk(tmp_path_factory.mktemp("tutorial")), ""
    (walk.folder / "data").mkdir()
    for file in (real_data / "ercot").iterdir():
        shutil.copyfile(file, walk.folder / "data" / file.name)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(walk.folder)
        for language, name, code in BLOCKS:
            if name:
                if Path(name).exists():
                    walk.replaced[name] = Path(name).read_text()
                Path(name).parent.mkdir(exist_ok=True)
                Path(name).write_text(code)
            elif language == "text":
                walk.quoted.append((code, printed))
            elif language != "cron":
                printed = walk.printed[code] = run(language, code, walk.folder)
    return walk


def words(line):
    return [float(w.replace(",", "")) if re.fullmatch(NUMBER, w) else w for w in line.split()]


def is_like(shown, printed):
    """Equal, but for fitted models' figures, which move a little with libraries and processors."""
    one, other = words(shown), words(printed)
    if not re.match(r"blend|lightgbm|2021-| *[A-Z]+ ", shown) or len(one) != len(other):
        return one == other
    # Skill and bias are differences of errors, and may be near zero.
    leeway = {4: 2, 5: 10} if len(one) > 6 else {3: 10, 5: 3} if len(one) == 6 else {}
    return all(
        b == (a if isinstance(a, str) else pytest.approx(a, abs=leeway.get(n, 0.02 * abs(a))))
        for n, (a, b) in enumerate(zip(one, other, strict=True))
    )


def mean_mape(printed):
    heading, _, *lines = printed.partition("The mean of the 8 series:\n")[2].splitlines()
    end = heading.index("MAPE %") + len("MAPE %")
    rows = (line for line in lines[:7] if re.match(r"\w+ +\d", line))
    return {line.split()[0]: float(line[:end].split()[-1]) for line in rows}


def test_the_output_on_the_page_is_what_is_printed(walk):
    assert len(walk.quoted) == 8
    for shown, printed in walk.quoted:
        for line in set(shown.splitlines()) - {"", "..."}:
            assert any(is_like(line, other) for other in printed.splitlines()), (line, printed)


def test_the_project_file_is_init_s_with_the_five_changes(walk):
    edited = tomllib.loads((walk.folder / "featurestore.toml").read_text())
    del edited["region"], edited["total"], edited["output"], edited["weather"]["weather"]["max_age"]
    del edited["task"]["day_ahead"]["test_from"], edited["task"]["day_ahead"]["test_to"]
    assert edited == tomllib.loads(walk.replaced["featurestore.toml"])


def test_blend_wins_the_backtest_by_far(walk):
    errors = mean_mape(walk.output_of("fs train --no-save"))
    assert min(errors, key=errors.get) == "blend"
    assert errors["blend"] < 0.7 * min(errors["persistence"], errors["last_week"])


def test_the_week_is_forecast_in_full_with_quantiles_and_scored(walk):
    store = Store(walk.folder)
    week = store.sql("from forecasts where series <> 'ERCOT.rest'")
    assert week["series"].n_unique() == 9
    for _, zone in week.group_by("series"):
        assert zone["target_at"].sort().to_list() == hours("2021-06-11 05:00", 7 * 24)
    assert sorted(set(week["issued_at"])) == hours("2021-06-10 15:00", 7, DAY)
    assert week["fallback"].count() == 0
    rising = (
        pl.col("q05") < pl.col("q10"),
        pl.col("q10") < pl.col("q50"),
        pl.col("q50") < pl.col("q90"),
    )
    assert week.filter(*rising).height == week.height

    # Against the workbook itself, whose rows are the year's hours in order.
    book = pl.read_excel(walk.folder / "archive/Native_Load_2021.xlsx")
    book = book.with_columns(target_at=pl.Series(hours("2021-01-01 06:00", book.height)))
    actual = book.drop("Hour Ending").unpivot(index="target_at", variable_name="series")
    error = (pl.col("forecast") - pl.col("value")).abs().mean()
    expected = week.join(actual, on=["series", "target_at"]).group_by("series").agg(error)
    scored = store.score().scores.filter(pl.col("series") != "ERCOT.rest", model="blend")
    assert dict(scored["series", "mae"].rows()) == pytest.approx(dict(expected.rows()))


def test_the_bid_has_each_zones_issued_forecast(walk):
    bid = pl.read_csv(walk.folder / "bids/2021-06-17.csv")
    issued = Store(walk.folder).sql("from forecasts where local_date = '2021-06-17'")
    issued = issued.filter(~pl.col("series").str.starts_with("ERCOT")).sort("series", "target_at")
    assert bid.columns == ["zone", *(f"HE{hour:02}" for hour in range(1, 25))] and bid.height == 8
    assert bid.drop("zone").to_numpy().ravel() == pytest.approx(
        issued["forecast"].to_numpy(), abs=0.051
    )


def test_the_replay_delivers_on_time_and_serves_the_new_feature(walk):
    store = Store(walk.folder)
    cut_off, features = store.sql("select cut_off, features from runs").row(0)
    assert (cut_off, "weekly_trend" in features) == (utc("2021-06-10 15:00"), True)
    waits = store.sql("select distinct epoch(available_at - valid_at) / 3600 from clean.load")
    assert waits.rows() == [(2,)]
