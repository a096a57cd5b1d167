"""Proves a drafted source by reading its files as a build will."""

import re
from dataclasses import dataclass, replace
from datetime import date

import polars as pl

from featurestore.errors import UserError
from featurestore.onboarding.drafts import Draft, Interview, Setting, SourceDraft, option
from featurestore.onboarding.samples import Sample
from featurestore.onboarding.writing import project_text
from featurestore.onboarding.zones import clock_option
from featurestore.project import HOUR, parse_project
from featurestore.project.zones import Zone
from featurestore.sources.duplicates import KEY
from featurestore.sources.instants import standard_time
from featurestore.sources.reading import read_file

# The keys that a reader's error may advise, and that are options of `fs init` too.
_ADVISED = "encoding|decimal|missing|sheet|time_format|stamps|dst|where|series|station|available_at"


@dataclass(frozen=True)
class TrialReading:
    """What reading a source's files showed."""

    seconds: int  # Its rows' commonest length.
    days: list[date]  # The first and the last.
    names: list[str]  # Of its series or stations.
    notes: list[str]


def try_out(draft: SourceDraft, sample: Sample, interview: Interview, zone: Zone) -> TrialReading:
    """Also adds to the draft's summary what was read."""
    try:
        rows, notes = _read(draft, sample, zone)
    except UserError as error:
        padded = replace(draft, settings=draft.settings | {"dst": Setting("padded")})
        try:
            _read(padded, sample, zone)
        except UserError:
            raise error from None
        _settle_clock(draft, sample, interview, zone)
        rows, notes = _read(draft, sample, zone)
    if "temperature" in draft.settings:
        rows = rows.filter(measure="temperature")
    if rows.is_empty():
        raise UserError(f"{sample.table.label} has no values. Start from a file that has some.")
    if sample.paths[1:] and _mostly_disagree(rows):
        notes.append(
            f"The files of [{draft.kind}.{draft.key}] give different values under the same names and "
            "times, and the last file's count. If they are different meters, give each its own source."
        )
    local = rows["valid_at"].dt.convert_time_zone(zone.text)
    names = sorted(rows["name"].unique())
    stations = "stations" if len(names) > 1 else "station"
    draft.summary = (
        f"{rows.height:,} values of {len(names):,} "
        f"{stations if 'temperature' in draft.settings else 'series'}, "
        f"from {str(local.min())[:16]} to {str(local.max())[:16]}.\n{draft.summary}"
    )
    seconds = rows["seconds"].mode().sort()[0] if local.n_unique() > 1 else HOUR
    return TrialReading(seconds, local.dt.date().sort().gather([0, -1]).to_list(), names, notes)


def in_terms_of_options(error: UserError) -> UserError:
    """A reader's error advises keys, but there is no project file yet to put them in."""
    advised = re.findall(rf"\b({_ADVISED}) = |`({_ADVISED})`", str(error))
    options = ", ".join(dict.fromkeys(option(one or other) for one, other in advised))
    return UserError(f"{error} With `fs init`, use {options}.") if options else error


def _read(draft: SourceDraft, sample: Sample, zone: Zone) -> tuple[pl.DataFrame, list[str]]:
    # With the longest interval, rows of any length are taken as they come.
    top = {"timezone": Setting(zone.text), "interval": Setting("1d")}
    project = parse_project(project_text(Draft(top, [draft])))
    readings = [read_file(path, next(project.sources()), project) for path in sample.paths]
    notes = [note for reading in readings for note in reading.notes]
    return pl.concat(reading.rows for reading in readings), notes


def _mostly_disagree(rows: pl.DataFrame) -> bool:
    keys = rows.select(KEY).hash_rows().n_unique()
    return rows.select(*KEY, "value").hash_rows().n_unique() > 1.5 * keys


def _settle_clock(draft: SourceDraft, sample: Sample, interview: Interview, zone: Zone) -> None:
    fixed = standard_time(zone)
    instead = f"{option(clock_option('temperature' in draft.settings))} {fixed}"
    question = (
        f"{sample.label} has rows in an hour that {zone} skips. Is it padded to the same number "
        "of rows every day, or on a clock with a fixed offset?"
    )
    answer = interview.settle(
        "dst",
        question,
        ["padded", fixed if interview.ask else f"or instead {instead}"],
        lambda text: text == "padded" or Zone(text),
    )
    draft.settings["dst" if answer.value == "padded" else "timezone"] = answer
