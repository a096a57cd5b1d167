"""Writes the point-in-time join: each feature's definition as a look-up in the stored versions.

The query's frame is `sql/features/point_in_time.sql`. In it, `asked` is a row of the spine and
`target` is the calendar's row for its target.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from featurestore.features.bounds import UNBOUNDED, Bounds, state_owner
from featurestore.features.definitions import (
    Age,
    Ahead,
    Calendar,
    Custom,
    Derived,
    External,
    ExternalError,
    Feature,
    Lag,
    LastDay,
    Lead,
    RunAge,
    State,
    Sun,
    Window,
)
from featurestore.features.derived import derived_sql, with_inputs
from featurestore.features.lookups import Lookup, join_clauses, load_known, reach, step_before
from featurestore.features.weather_join import AtTarget, WeatherJoin
from featurestore.project import DAY, HOUR, Duration, WeatherMode
from featurestore.project.services import Point
from featurestore.sql import literal, quoted, statement

DAY_NUMBER = "target.local_date - date '1970-01-01'"  # The step of a calendar row's day.
_FORECASTS = f"({statement('features/forecast_versions')})"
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

    def query(self, spine: str, features: list[Feature], bounds: Bounds = UNBOUNDED) -> str:
        """The spine's rows and columns, in any order, each with the features known at its issue."""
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
            case Age(subject):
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
                return self._load_at(self._last_day_step(), "history.load", "load")
            case Ahead(source, default, day_mean):
                published = self._before_target(source, None)
                value = Lookup(f"coalesce({published.sql}, {literal(default)})", published.joins)
                # Whole millionths add up to the same in any order.
                mean = Lookup(f"avg(try_cast({value.sql} * 1e6 as hugeint)) / 1e6", value.joins)
                return self._over_day(mean, feature.name) if day_mean else value
            case External() as external:
                return self._external(external, feature.name)
            case ExternalError(source, steps):
                return self._mean_error(source, steps)
            case Sun() as sun:
                return self._sun(sun)
            case Derived() as derived:
                inputs = {f.name: self._lookup(f) for f in derived.inputs}
                sql = derived_sql(derived, {name: found.sql for name, found in inputs.items()})
                return Lookup(sql, tuple(join for found in inputs.values() for join in found.joins))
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

    def _state(self, table: str, *, per_issue: bool = True) -> Lookup:
        """The row of a table of `features` that stood at the issue.

        With `per_issue`, all the targets of an issue share one look-up.
        """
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
        if per_issue and self._has_targets:
            join = statement("features/state_by_issue", known=join, alias=alias, on=on)
        return Lookup(alias, (join,))

    def _before_target(self, measure: str, span: Duration | None) -> Lookup:
        table = "near_targets" if self.bounds.targets else "history.load"
        bound = f"{self.bounds.near_targets(span.seconds if span else 0)} and {self.bounds.among}"
        return load_known(table, measure, step_before(span, self.join.interval), bound)

    def _last_day_step(self) -> Lookup:
        join = statement("features/last_day_step", calendar=self.join.calendar)
        return Lookup("last_day.step", (*self._state("load").joins, join))

    def _load_at(self, step: Lookup, table: str, measure: str) -> Lookup:
        value = load_known(table, measure, step.sql, self.bounds.among)
        return Lookup(value.sql, (*step.joins, *value.joins))

    def _over_day(self, aggregate: Lookup, name: str, days_before: int = 0) -> Lookup:
        alias = quoted(f"{name} known")
        join = statement(
            "features/over_day_known",
            alias=alias,
            calendar=self.join.calendar,
            days_before=days_before,
            aggregate=aggregate.sql,
            joins=join_clauses([aggregate]),
        )
        return Lookup(f"{alias}.value", (join,))

    def _external(self, external: External, name: str) -> Lookup:
        source, like = external.source, external.like
        match like:
            case State():
                return self._load_at(self._state("load").column("step"), _FORECASTS, source)
            case LastDay():
                return self._load_at(self._last_day_step(), _FORECASTS, source)
        seconds = like.span.seconds if like.span else 0
        bound = f"{self.bounds.near_targets(seconds)} and {self.bounds.among}"
        if like.subject == "load":
            step = f"{step_before(like.span, self.join.interval)} + {external.ahead}"
            return load_known(_FORECASTS, source, step, bound)
        value = load_known(_FORECASTS, source, "target.step", bound)
        following = (
            f"left join {self.join.calendar} as following "
            "on following.calendar = target.calendar and following.step = target.step + 1"
        )
        hours = f"(epoch(following.valid_at) - epoch(target.valid_at)) / {HOUR}"
        energy = value.sql if external.is_energy else f"{value.sql} * {hours}"
        total = (
            f"if(count({energy}) = count(*), sum(try_cast({energy} * 1e6 as hugeint)) / 1e6, null)"
        )
        return self._over_day(Lookup(total, (*value.joins, following)), name, seconds // DAY)

    def _mean_error(self, source: str, steps: int) -> Lookup:
        among, alias = self.bounds.among, quoted(f"{source} error over {steps}")
        load = load_known("history.load", "load", "asked.step", f"{among} and quality = 'observed'")
        forecast = load_known(_FORECASTS, source, "asked.step", among)
        join = statement(
            "features/mean_error_known",
            alias=alias,
            steps=steps,
            state=join_clauses([self._state("load", per_issue=False)]),
            load=load.sql,
            forecast=forecast.sql,
            versions=join_clauses([load, forecast]),
        )
        return Lookup(f"{alias}.value", (join,))

    def _sun(self, sun: Sun) -> Lookup:
        def point(location: Point | None) -> str:
            return f"{list(location) if location else 'null'}::double[]"

        cases = [f"when {literal(name)} then {point(at)}" for name, at in sun.locations.regions]
        others = point(sun.locations.others)
        alias = "days_sun" if sun.day_mean else "sun"
        join = statement(
            "features/sun_at_targets",
            alias=alias,
            location=f"case _region {' '.join(cases)} else {others} end" if cases else others,
            seconds=DAY if sun.day_mean else self.join.interval.seconds,
            parts=24 if sun.day_mean else 1,
        )
        return Lookup(f"{alias}.{sun.quantity}", (join,))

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
            near = self.bounds.near_targets(reach((f.definition for f in self._all), interval))
            tables.append(statement("features/near_targets", near=near, among=self.bounds.among))
        return tables

    def _weather_at_targets(self) -> dict[str, AtTarget]:
        wanted: dict[str, AtTarget] = {}
        for feature in self._all:
            match feature.definition:
                case Lag("weather") | Window() | RunAge():
                    wanted[feature.name] = feature.definition
        return wanted

    @cached_property
    def _all(self) -> list[Feature]:
        return with_inputs(self.features)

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
