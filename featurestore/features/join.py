"""Writes the point-in-time join: each feature's definition as a look-up in the stored versions.

The query's frame is `sql/features/point_in_time.sql`. In it, `asked` is a row of the spine and
`target` is the calendar's row for its target.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from featurestore.features.bounds import UNBOUNDED, Bounds, state_owner
from featurestore.features.definitions import (
    Ahead,
    Calendar,
    Custom,
    Feature,
    Lag,
    LastDay,
    Lead,
    RunAge,
    State,
    Timing,
    Window,
)
from featurestore.features.lookups import Lookup, join_clauses, load_known, reach, step_before
from featurestore.features.weather_join import AtTarget, WeatherJoin
from featurestore.project import DAY, HOUR, Duration, WeatherMode
from featurestore.sql import literal, quoted, statement

DAY_NUMBER = "target.local_date - date '1970-01-01'"  # The step of a calendar row's day.
_END_OF_TIME = datetime(9000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Join:
    """The settings that decide which values a spine's rows get.

    `calendar` is a table that has the spine's targets. In `perfect` mode, the targets' weather is
    what had been observed by `observed_by`. `warmer_by` adds degrees to every forecast temperature,
    for a what-if.
    """

    interval: Duration
    weather: WeatherMode
    calendar: str = "features.calendar"
    observed_by: datetime = _END_OF_TIME
    warmer_by: float = 0.0
    moment: str | None = None

    def query(self, spine: str, features: list[Feature], bounds: Bounds = UNBOUNDED) -> str:
        """The spine's rows and columns, in any order, each with the features known at its issue."""
        bounds = Bounds(issued_at=self.moment) if self.moment else bounds
        return _Builder(self, features, bounds).query(spine)


@dataclass(frozen=True)
class _Builder:
    """Writes one query."""

    join: Join
    features: list[Feature]
    bounds: Bounds

    def query(self, spine: str) -> str:
        columns = {feature.name: self._lookup(feature) for feature in self.features}
        target = [self._target()] if self._has_targets else []
        return statement(
            "features/point_in_time",
            spine=spine,
            tables="".join(f",\n{table}" for table in self._shared_tables()),
            columns=",\n    ".join(f"{c.sql} as {quoted(name)}" for name, c in columns.items()),
            joins=join_clauses([*target, *columns.values()]),
        )

    def _lookup(self, feature: Feature) -> Lookup:
        name = quoted(feature.name)
        match feature.definition:
            case State(table) | Custom(table):
                return self._state(table).column(name)
            case Lead():
                return Lookup(f"(epoch(asked.target_at) - epoch(asked.issued_at)) / {HOUR}")
            case Timing(subject=subject):
                newest = self._state(subject).column("valid_at")
                lasts = {"load": self.join.interval.seconds, "energy": DAY, "weather": 0}[subject]
                age = f"(epoch(asked.issued_at) - epoch({newest.sql}) - {lasts}) / {HOUR}"
                return Lookup(age, newest.joins)
            case Calendar() as field:
                return Lookup(f"target.{quoted(field.column)}")
            case Lag("energy", measure, span):
                day = f"{DAY_NUMBER} - {span.seconds // DAY if span else 0}"
                return load_known("history.energy", measure, day, self.bounds.among)
            case Lag("load", measure, span):
                return self._before_target(measure, span)
            case LastDay():
                return self._last_day()
            case Ahead(source, default, day_mean):
                published = self._before_target(source, None)
                value = Lookup(f"coalesce({published.sql}, {literal(default)})", published.joins)
                return self._day_mean(value, feature.name) if day_mean else value
            case Lag() | Window() | RunAge():
                join = (
                    "left join weather on weather.region = asked._region and "
                    f"weather.step = target.step and weather.known_at = {self._weather_known_at}"
                )
                return Lookup(f"weather.{name}", (join,))

    def _target(self) -> Lookup:
        join = (
            f"left join {self._calendar} as target "
            "on target.calendar = asked._calendar and target.valid_at = asked.target_at"
        )
        return Lookup("target", (join,))

    def _state(self, table: str) -> Lookup:
        """The row of a table of `features` that stood at the issue."""
        alias, is_regional = f"{table}_state", state_owner(table) == "region"
        on = "_region" if is_regional else "_number"
        join = statement(
            "features/state_known",
            rows=self.bounds.state_rows(table),
            key="region as _region" if is_regional else "s.rowid::integer as _number",
            numbering="" if is_regional else "left join meta.series as s using (series)",
            alias=alias,
            on=on,
        )
        if self._has_targets:
            join = statement("features/state_by_issue", known=join, alias=alias, on=on)
        return Lookup(alias, (join,))

    def _before_target(self, measure: str, span: Duration | None) -> Lookup:
        table = "near_targets" if self.bounds.targets else "history.load"
        bound = f"{self.bounds.near_targets(span.seconds if span else 0)} and {self.bounds.among}"
        return load_known(table, measure, step_before(span, self.join.interval), bound)

    def _last_day(self) -> Lookup:
        step = statement("features/last_day_step", calendar=self.join.calendar)
        load = load_known("history.load", "load", "last_day.step", self.bounds.among)
        return Lookup(load.sql, (*self._state("load").joins, step, *load.joins))

    def _day_mean(self, value: Lookup, name: str) -> Lookup:
        alias = quoted(f"{name} known")
        join = statement(
            "features/days_mean_known",
            alias=alias,
            calendar=self.join.calendar,
            value=value.sql,
            version=join_clauses([value]),
        )
        return Lookup(f"{alias}.value", (join,))

    def _shared_tables(self) -> list[str]:
        """The common table expressions that the look-ups read."""
        interval, tables = self.join.interval, []
        if wanted := self._weather_at_targets():
            usable = self.bounds.near_targets(reach(wanted.values(), interval))
            if self.join.weather != "forecast":
                usable += " and quality != 'forecast'"
            weather = WeatherJoin(interval, usable, self._weather_known_at, self.join.warmer_by)
            tables.append(weather.tables(wanted, self._calendar))
        if self.bounds.targets:
            near = self.bounds.near_targets(reach((f.definition for f in self.features), interval))
            tables.append(statement("features/near_targets", near=near, among=self.bounds.among))
        return tables

    def _weather_at_targets(self) -> dict[str, AtTarget]:
        wanted: dict[str, AtTarget] = {}
        for feature in self.features:
            match feature.definition:
                case Lag("weather") | Window() | RunAge():
                    wanted[feature.name] = feature.definition
        return wanted

    @cached_property
    def _has_targets(self) -> bool:
        return any(feature.kind != "state" for feature in self.features)

    @property
    def _calendar(self) -> str:
        return f"(from {self.join.calendar} where {self.bounds.near_targets()})"

    @property
    def _weather_known_at(self) -> str:
        if self.join.weather == "perfect":
            return f"{literal(self.join.observed_by)}::timestamptz"
        return "asked.issued_at"


def state_table(table: str, moment: str | None, among: str = "true", onward: bool = False) -> str:
    bounds = Bounds(among, issued_from=moment) if onward else Bounds(among, issued_at=moment)
    return bounds.state_rows(table)


def load_version(
    measure: str, step: str, known_at: str, joins: dict[str, str], table: str, near: str
) -> str:
    known = load_known(table, measure, step, near)
    alias = known.sql.removesuffix(".value")
    joins[alias] = known.joins[0]
    return alias
