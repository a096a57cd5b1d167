"""Writes the point-in-time join for some features, around `sql/features/point_in_time.sql`."""

from dataclasses import astuple, dataclass, replace
from datetime import UTC, datetime, timedelta

from featurestore.features.catalog import (
    Ahead,
    Calendar,
    Custom,
    DayAhead,
    Feature,
    Lag,
    LastDay,
    State,
    Timing,
    Window,
)
from featurestore.project import DAY, HOUR, Duration, WeatherMode
from featurestore.sql import literal, quoted, statement

DAY_NUMBER = "target.local_date - date '1970-01-01'"  # The step of a calendar row's day.
Span = tuple[datetime, datetime]
_END_OF_TIME = datetime(9000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Join:
    """`calendar` is a table that has the spine's targets.

    In `perfect` mode, the targets' weather is what had been observed by `observed_by`.
    `warmer_by` adds degrees to every forecast temperature, for a what-if.
    `moment` is SQL for a time that no row is issued before, or without `onward` after, which saves
    sorting all state.
    With `targets`, the spine's first and last, the look-ups read no more history than those
    need. `among` is a condition on `series` that holds
    for the whole spine, and keeps them from reading the other series'.
    """

    interval: Duration
    weather: WeatherMode
    calendar: str = "features.calendar"
    observed_by: datetime = _END_OF_TIME
    warmer_by: float = 0.0
    moment: str | None = None
    onward: bool = False
    targets: Span | None = None
    among: str = "true"

    def query(self, spine: str, features: list[Feature]) -> str:
        """The spine's rows and columns, in any order, each with the features known at its issue."""
        joins: dict[str, str] = {}
        if any(feature.kind != "state" for feature in features):
            joins["target"] = (
                f"left join {self._near_calendar} as target "
                "on target.calendar = asked._calendar and target.valid_at = asked.target_at"
            )
        columns = ["asked.* exclude (_number, _region, _calendar)"]
        columns += [f"{self._column(f, joins)} as {quoted(f.name)}" for f in features]
        at_targets = [f for f in features if f.group == "weather" and f.kind == "aligned"]
        steps = [self._weather_steps(at_targets)] if at_targets else []
        if self.targets:
            near = self._near(max(map(self._reach, features), default=0))
            steps.append(statement("features/near_targets", near=near, among=self.among))
        return statement(
            "features/point_in_time",
            spine=spine,
            steps="".join(f",\n{step}" for step in steps),
            columns=",\n    ".join(columns),
            joins="\n".join(joins.values()),
        )

    def _column(self, feature: Feature, joins: dict[str, str]) -> str:
        """The feature's expression. Adds the joins that it needs."""
        name = quoted(feature.name)
        match feature.definition:
            case Timing(sql, _, subject):
                self._state(subject, joins)
                return sql
            case Calendar():
                return f"target.{name}"
            case State(table) | Custom(table):
                return f"{self._state(table, joins)}.{name}"
            case Lag("energy", measure, span):
                day = f"{DAY_NUMBER} - {span.seconds // DAY if span else 0}"
                return self._load_at(measure, day, joins, "history.energy")
            case Lag("load", measure, span):
                return self._load_near(measure, span, joins)
            case DayAhead():
                own: dict[str, str] = {}
                at_step = replace(feature, definition=Ahead(*astuple(feature.definition)))
                parts = {"value": self._column(at_step, own), "version": "".join(own.values())}
                alias = quoted(f"{feature.name} known")
                joins[alias] = statement(
                    "features/days_mean_known", alias=alias, calendar=self.calendar, **parts
                )
                return f"{alias}.value"
            case Ahead(source, default):
                known = self._load_near(source, None, joins)
                return f"coalesce({known}, {literal(default)})"
            case LastDay():
                self._state("load", joins)
                joins["last_day"] = statement("features/last_day_step", calendar=self.calendar)
                return self._load_at("load", "last_day.step", joins, "history.load")
            case Lag() | Window():
                joins["weather"] = (
                    "left join weather on weather.region = asked._region and weather.step = "
                    f"target.step and weather.known_at = {self._weather_known_at}"
                )
                return f"weather.{name}"

    def _state(self, table: str, joins: dict[str, str]) -> str:
        """Joins a table's state at the issue. Returns its alias."""
        alias, is_regional = f"{table}_state", state_owner(table) == "region"
        names = {"alias": alias, "on": "_region" if is_regional else "_number"}
        known = statement(
            "features/state_known",
            rows=state_table(
                table, self.moment, "true" if is_regional else self.among, self.onward
            ),
            key="region as _region" if is_regional else "s.rowid::integer as _number",
            numbering="" if is_regional else "left join meta.series as s using (series)",
            **names,
        )
        joins[alias] = (
            statement("features/state_by_issue", known=known, **names)
            if "target" in joins
            else known
        )
        return alias

    def _load_at(
        self, measure: str, step: str, joins: dict[str, str], table: str, near: str = "true"
    ) -> str:
        near = f"{near} and {self.among}"
        return f"{load_version(measure, step, 'asked.issued_at', joins, table, near)}.value"

    def _load_near(self, measure: str, span: Duration | None, joins: dict[str, str]) -> str:
        table = "near_targets" if self.targets else "history.load"
        near = self._near(span.seconds if span else 0)
        return self._load_at(measure, self._step(span), joins, table, near)

    def _step(self, span: Duration | None) -> str:
        if span is None:
            return "target.step"
        if span.in_days:
            return f"target.step_lag_{span}"
        return f"target.step - {span.seconds // self.interval.seconds}"

    @property
    def _weather_known_at(self) -> str:
        if self.weather == "perfect":
            return f"{literal(self.observed_by)}::timestamptz"
        return "asked.issued_at"

    @property
    def _near_calendar(self) -> str:
        return f"(from {self.calendar} where {self._near(0)})"

    def _near(self, seconds: int) -> str:
        """A condition that holds for all history within that long of the targets."""
        if not self.targets:
            return "true"
        margin = timedelta(seconds=seconds + DAY + HOUR)  # A day may have 25.
        first, last = self.targets[0] - margin, self.targets[1] + margin
        return f"valid_at between {literal(first)} and {literal(last)}"

    def _weather_at(
        self, measure: str, row: str, step: str, near: str, joins: dict[str, str]
    ) -> str:
        usable = near if self.weather == "forecast" else f"{near} and quality != 'forecast'"
        return _version(
            "history.weather",
            f"region = {row}.region",
            measure,
            usable,
            step,
            f"{row}.known_at",
            joins,
        )

    def _weather_value(self, version: str) -> str:
        if not self.warmer_by:
            return f"{version}.value"
        is_shifted = f"{version}.quality = 'forecast' and {version}.measure = 'temperature'"
        return f"({version}.value + if({is_shifted}, {self.warmer_by!r}::double, 0))"

    def _reach(self, feature: Feature) -> int:
        """How many seconds from its target a feature may look."""
        match feature.definition:
            case Lag(span=Duration(seconds=seconds)):
                return seconds
            case Window(steps=steps, ahead=ahead):
                return (steps + abs(ahead)) * self.interval.seconds
        return 0

    def _weather_steps(self, features: list[Feature]) -> str:
        joins: dict[str, str] = {}
        path_joins: dict[str, str] = {}
        columns, means, path_values, day_steps = [], ["1"], {"": "1"}, set()
        reach = beyond = 0
        near = self._near(max(self._reach(feature) for feature in features))
        for feature in features:
            name = quoted(feature.name)
            match feature.definition:
                case Lag(_, measure, span, transform):
                    version = self._weather_at(measure, "target", self._step(span), near, joins)
                    columns.append(f"{transform.format(self._weather_value(version))} as {name}")
                    if span and span.in_days:
                        day_steps.add(self._step(span))
                case Window(measure, steps, transform, statistic, ahead):
                    version = self._weather_at(measure, "span", "span.step", near, path_joins)
                    # Whole millionths add up to the same in any order.
                    units = f"try_cast({transform.format(self._weather_value(version))} * 1e6 as bigint)"
                    term = path_values.setdefault(units, f"term_{len(path_values)}")
                    frame = f"path rows between {_row(ahead - steps + 1)} and {_row(ahead)}"
                    means.append(f"{statistic}({term}) over ({frame}) / 1e6 as {name}")
                    columns.append(f"weather_means.{name}")
                    reach, beyond = max(reach, steps - 1 - ahead), max(beyond, ahead)
        return statement(
            "features/weather_at_targets",
            known_at=self._weather_known_at,
            calendar=self._near_calendar,
            day_steps="".join(f", {step}" for step in sorted(day_steps)),
            reach=reach,
            beyond=beyond,
            path_values=", ".join(
                f"{sql} as {term}" if sql else term for sql, term in path_values.items()
            ),
            path_joins="\n".join(path_joins.values()),
            means=", ".join(means),
            columns=", ".join(columns),
            joins="\n".join(joins.values()),
        )


def state_owner(table: str) -> str:
    return "region" if table == "weather" else "series"


def state_table(table: str, moment: str | None, among: str = "true", onward: bool = False) -> str:
    """SQL for a table of `features`: all of it, or its rows that stood at a moment (and `onward`)."""
    name = f"features.{quoted(table)}"
    if moment is None:
        return f"(from {name} where {among})"
    parts = {"owner": state_owner(table), "among": among, "compared": ">=" if onward else "="}
    return f"({statement('features/state_standing', table=name, moment=moment, **parts)})"


def _row(offset: int) -> str:
    return f"{offset} following" if offset > 0 else f"{-offset} preceding"


def load_version(
    measure: str,
    step: str,
    known_at: str,
    joins: dict[str, str],
    table: str,
    near: str,
) -> str:
    """Joins the version of `asked.series` at a step that was known at a time. Returns its alias."""
    usable = f"{near} and quality != 'suspect'"
    return _version(table, "series = asked.series", measure, usable, step, known_at, joins)


def _version(
    table: str,
    owner: str,
    measure: str,
    usable: str,
    step: str,
    known_at: str,
    joins: dict[str, str],
) -> str:
    alias = quoted(f"{measure} at {step} as of {known_at}")
    joins[alias] = statement(
        "features/version_known",
        table=table,
        alias=alias,
        owner=owner,
        measure=literal(measure),
        usable=usable,
        step=step,
        known_at=known_at,
    )
    return alias
