"""Features as of T, the slow way: the definitions run on the inputs with available_at <= T.

Plain loops over hourly values, which share no code with the product. Every built-in feature has its
twin here: `features/test_oracle.py` fails when the catalog has one that this file lacks.
"""

import statistics
from collections import defaultdict
from datetime import UTC, datetime, time, timedelta
from itertools import pairwise
from math import asin, cos, degrees, exp, radians, sin, tan

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
DAY_LAGS = (1, 2, 3, 7, 14)


class Record:
    """One source's versions: (name, valid_at, available_at, value), in order of delivery."""

    def __init__(self, due_after, priority=1):
        self.due_after, self.priority = due_after, priority
        self.versions, self.looks, self.last_read, self.held = [], [], {}, {}

    def build(self, at, files):
        """`files` maps a file's name to its {(name, valid_at, stated_at): value}."""
        before = dict(self.held)
        for file in sorted(files):
            for key, value in files[file].items():
                if self.last_read.get((file, key)) == value:
                    continue
                name, valid_at, stated_at = key
                if stated_at and (file, key) in self.last_read:
                    stated_at = max(stated_at, at)  # An edit under the same stated time is news.
                self.last_read[file, key] = value
                due = valid_at + self.due_after
                late = any(
                    due <= look < due + 7 * DAY and first.get(name, valid_at) < valid_at
                    for look, first in self.looks
                )
                seen = max(at, due) if (name, valid_at) in before or late else due
                self.versions.append((name, valid_at, stated_at or seen, value))
                self.held[name, valid_at] = True
        first = {}
        for name, valid_at in self.held:
            first[name] = min(first.get(name, valid_at), valid_at)
        self.looks.append((at, first))


def standing(records, name):
    """The (valid_at, available_at, value) that were ever the best known, in order of arrival."""
    versions = [
        (available_at, record.priority, order, valid_at, value)
        for record in records
        for order, (own, valid_at, available_at, value) in enumerate(record.versions)
        if own == name
    ]
    best, heard = {}, {}
    for available_at, priority, _, valid_at, value in sorted(versions):
        if priority >= best.get(valid_at, 0):
            best[valid_at] = priority
            heard[valid_at, available_at] = value
    return [(*key, value) for key, value in heard.items()]


def known(versions, at):
    return {valid_at: value for valid_at, available_at, value in versions if available_at <= at}


def summed(versions, factors, at):
    """A sum's {valid_at: value} from (name, valid_at, available_at, value). None withdraws a value."""
    values = {(name, t): value for name, t, available_at, value in versions if available_at <= at}
    return {
        t: sum(factor * values[name, t] for name, factor in factors.items())
        for t in {t for _, t in values}
        if all(values.get((name, t)) is not None for name in factors)
    }


def filled(values):
    """With gaps of up to six hours interpolated."""
    result, times = dict(values), sorted(values)
    for left, right in pairwise(times):
        width = round((right - left) / HOUR)
        if width <= 7:
            for n in range(1, width):
                result[left + n * HOUR] = values[left] + (values[right] - values[left]) * n / width
    return result


def days_before(moment, days, zone):
    """The same local time: the first of a repeated hour, and the hour before a skipped one."""
    clock = moment.astimezone(zone).replace(tzinfo=None, fold=0) - days * DAY
    for candidate in (clock, clock - HOUR):
        instant = candidate.replace(tzinfo=zone).astimezone(UTC)
        if instant.astimezone(zone).replace(tzinfo=None) == candidate:
            return instant
    raise AssertionError(clock)


def window(values, last, hours):
    return [values[t] for t in (last - n * HOUR for n in range(hours)) if t in values]


def mean(values):
    return statistics.fmean(values) if values else None


def deviation(values):
    return statistics.stdev(values) if len(values) > 1 else None


def local_day(moment, zone):
    return moment.astimezone(zone).date()


def midnight(day, zone):
    return datetime.combine(day, time(), zone).astimezone(UTC)


def hours_of(day, zone):
    """The starts of a local day's 23, 24 or 25 hours."""
    first, end = midnight(day, zone), midnight(day + DAY, zone)
    return [first + n * HOUR for n in range((end - first) // HOUR)]


def load_features(observed, issued_at, target_at, zone, max_age=None):
    usable, head = filled(observed), max(observed, default=None)
    fresh = head is not None and (max_age is None or issued_at < head + HOUR + max_age)
    features = {
        "load_latest": observed[head] if fresh else None,
        "load_age_hours": head and (issued_at - head - HOUR) / HOUR,
        "load_last_day": head and usable.get(on_last_day(head, target_at, zone)),
    }
    for hours in (24, 168):
        recent = window(observed, head, hours) if fresh else []
        features[f"load_mean_{hours}h"] = mean(recent)
        features[f"load_std_{hours}h"] = deviation(recent)
    for hours in (1, 2, 24, 25, 168, 169):
        features[f"load_lag_{hours}h"] = usable.get(target_at - hours * HOUR)
    for days in DAY_LAGS:
        features[f"load_lag_{days}d"] = usable.get(days_before(target_at, days, zone))
    return features


def on_last_day(head, target_at, zone):
    """When the target's clock time last came, on an earlier day and no later than `head`."""
    clock, newest = (t.astimezone(zone).replace(tzinfo=None) for t in (target_at, head))
    clock -= DAY
    while clock > newest:
        clock -= DAY
    same_hour = (t for t in hours_of(clock.date(), zone) if t.astimezone(zone).hour == clock.hour)
    return next(same_hour, None)


def extra_load_features(name, observed, target_at, zone):
    """Of a further measurement in a load source."""
    usable, head = filled(observed), max(observed, default=None)
    return {
        f"{name}_latest": observed.get(head),
        f"{name}_mean_24h": head and mean(window(observed, head, 24)),
        f"{name}_lag_1d": usable.get(days_before(target_at, 1, zone)),
        f"{name}_lag_7d": usable.get(days_before(target_at, 7, zone)),
    }


def daily_load_features(observed, issued_at, target_at, zone, delay):
    """What a task that forecasts days adds. A day counts once it is over and 90% observed."""
    energy = {}
    for day in {local_day(t, zone) for t in observed}:
        times = hours_of(day, zone)
        loads = [observed[t] for t in times if t in observed]
        if len(loads) >= 0.9 * len(times) and times[-1] + HOUR + delay <= issued_at:
            energy[day] = mean(loads) * len(times)
    head = max(energy, default=None)
    week = [value for day, value in energy.items() if head - day < 7 * DAY]
    features = {
        "energy_latest": energy.get(head),
        "energy_mean_168h": mean(week),
        "energy_std_168h": deviation(week),
        "energy_age_hours": head and (issued_at - midnight(head, zone) - 24 * HOUR) / HOUR,
    }
    for days in DAY_LAGS:
        features[f"energy_lag_{days}d"] = energy.get(local_day(target_at, zone) - days * DAY)
    usable = filled(observed)
    for hours in (3, 4, 6, 8, 12, 16, 20):
        features[f"load_lag_{hours}h"] = usable.get(target_at - hours * HOUR)
    return features


def region_mean(stations, weights, since):
    """`stations` maps each to its {valid_at: value}. Only hours from `since` on are worked out."""

    def weighted(values):
        return sum(weights[s] * v for s, v in values.items()) / sum(weights[s] for s in values)

    reports = defaultdict(dict)
    for station, values in stations.items():
        for valid_at, value in values.items():
            reports[valid_at][station] = value
    plain, result = {t: weighted(values) for t, values in reports.items()}, {}
    for valid_at, values in reports.items():
        result[valid_at] = plain[valid_at]
        if len(values) < len(weights) and valid_at >= since:
            past = [t for n in range(1, 14 * 24 + 1) if (t := valid_at - n * HOUR) in plain]
            trust = [len(reports[t]) ** 6 for t in past]
            corrected = dict(values)
            for station in values if past else ():
                offsets = [stations[station].get(t, plain[t]) - plain[t] for t in past]
                corrected[station] -= statistics.fmean(offsets, trust)
            result[valid_at] = weighted(corrected)
    return result


def weather_features(observed, forecast, target_at, zone):
    usable, head = forecast | filled(observed), max(observed, default=None)
    last_day = window(usable, target_at, 24)
    features = {
        "temperature_latest": observed.get(head),
        "temperature": usable.get(target_at),
        "temperature_min_24h": min(last_day, default=None),
        "temperature_max_24h": max(last_day, default=None),
    }
    for hours in (24, 168):
        features[f"temperature_observed_mean_{hours}h"] = head and mean(
            window(observed, head, hours)
        )
    for hours in (1, 3, 24):
        features[f"temperature_lag_{hours}h"] = usable.get(target_at - hours * HOUR)
    for days in DAY_LAGS:
        features[f"temperature_lag_{days}d"] = usable.get(days_before(target_at, days, zone))
    for hours in (6, 12, 24, 72):
        features[f"temperature_mean_{hours}h"] = mean(window(usable, target_at, hours))
    for hours in (3, 12):
        after = window(usable, target_at + hours * HOUR, hours)
        features[f"temperature_mean_next_{hours}h"] = mean(after)
    for name, sign in (("hdd", -1), ("cdd", 1)):
        excess = {t: max(sign * (value - 18), 0) for t, value in usable.items()}
        features[name] = excess.get(target_at)
        features[f"{name}_lag_1d"] = excess.get(days_before(target_at, 1, zone))
        features[f"{name}_mean_24h"] = mean(window(excess, target_at, 24))
    return features


def daily_weather_features(observed, forecast, target_at):
    """What a task that forecasts days adds."""
    usable = forecast | filled(observed)
    day = window(usable, target_at + 23 * HOUR, 24)
    features = {
        "temperature_day_mean": mean(day),
        "temperature_day_min": min(day, default=None),
        "temperature_day_max": max(day, default=None),
    }
    for hours in (24, 48, 168):
        earlier = window(usable, target_at + (23 - hours) * HOUR, 24)
        features[f"temperature_day_mean_lag_{hours}h"] = mean(earlier)
    return features


def extra_weather_features(name, observed, forecast, target_at, zone):
    """Of a further measurement in a weather source, with what a daily task adds."""
    usable, head = forecast | filled(observed), max(observed, default=None)
    return {
        f"{name}_latest": observed.get(head),
        f"{name}_observed_mean_24h": head and mean(window(observed, head, 24)),
        name: usable.get(target_at),
        f"{name}_lag_1d": usable.get(days_before(target_at, 1, zone)),
        f"{name}_lag_7d": usable.get(days_before(target_at, 7, zone)),
        f"{name}_mean_24h": mean(window(usable, target_at, 24)),
        f"{name}_day_mean": mean(window(usable, target_at + 23 * HOUR, 24)),
    }


def known_ahead_features(name, published, default, target_at, zone):
    """`published` is the input's {valid_at: value} as it stood at the issue."""
    day = [published.get(t, default) for t in hours_of(local_day(target_at, zone), zone)]
    return {
        name: published.get(target_at, default),
        f"{name}_day_mean": mean([value for value in day if value is not None]),
    }


def external_features(name, versions, observed, issued_at, target_at, zone):
    """`versions` is another's forecast of hourly power: (valid_at, available_at, value), by arrival."""
    theirs = {t: value for t, told, value in versions if told <= min(issued_at, t)}
    head = max(observed, default=None)
    both = {t: observed[t] - theirs[t] for t in observed if t in theirs}
    features = {
        f"{name}_forecast": theirs.get(target_at),
        f"{name}_forecast_next": theirs.get(target_at + HOUR),
        f"{name}_forecast_lag_1h": theirs.get(target_at - HOUR),
        f"{name}_forecast_latest": theirs.get(head),
        f"{name}_forecast_last_day": head and theirs.get(on_last_day(head, target_at, zone)),
        f"{name}_error_mean_24h": head and mean(window(both, head, 24)),
    }
    for days in (0, 1, 2, 3, 7):
        day = [theirs.get(t) for t in hours_of(local_day(target_at, zone) - days * DAY, zone)]
        lag = f"_lag_{days}d" if days else ""
        features[f"{name}_energy{lag}"] = None if None in day else sum(day)
        if days:
            features[f"{name}_forecast{lag}"] = theirs.get(days_before(target_at, days, zone))
    return features


def sun_elevation(moment, latitude, longitude):
    """In degrees, by another method than the product's: Meeus's, through the equation of time."""
    t = (moment - datetime(2000, 1, 1, 12, tzinfo=UTC)) / (36525 * DAY)
    mean_longitude = radians(280.46646 + 36000.76983 * t)
    anomaly = radians(357.52911 + 35999.05029 * t)
    eccentricity, tilt = 0.016708634 - 0.000042037 * t, radians(23.439291 - 0.0130042 * t)
    centre = 2 * eccentricity * sin(anomaly) + 1.25 * eccentricity**2 * sin(2 * anomaly)
    declination = asin(sin(tilt) * sin(mean_longitude + centre - radians(0.00569)))
    y = tan(tilt / 2) ** 2
    equation_of_time = (
        y * sin(2 * mean_longitude)
        + 4 * eccentricity * y * sin(anomaly) * cos(2 * mean_longitude)
        - y**2 / 2 * sin(4 * mean_longitude)
        - centre
    )
    since_noon = (moment - datetime.combine(moment.date(), time(12), UTC)) / DAY
    hour_angle = radians(360 * since_noon + longitude) + equation_of_time
    up = radians(latitude)
    return degrees(asin(sin(up) * sin(declination) + cos(up) * cos(declination) * cos(hour_angle)))


def sun_features(location, target_at):
    """They agree with the product's to about 0.02 degrees and 0.5 W/m², not to rounding."""

    def clear_sky(start):
        height = sin(radians(sun_elevation(start + HOUR / 2, *location)))
        return 1098 * height * exp(-0.059 / height) if height > 0 else 0

    return {
        "sun_elevation": sun_elevation(target_at + HOUR / 2, *location),
        "clear_sky_radiation": clear_sky(target_at),
        "clear_sky_radiation_day_mean": mean([clear_sky(target_at + n * HOUR) for n in range(24)]),
    }


def calendar_features(holidays, issued_at, target_at, zone):
    """`holidays` maps days to names, in a country whose weekend is Saturday and Sunday."""
    clock, day = target_at.astimezone(zone), local_day(target_at, zone)

    def is_off(some_day):
        return some_day in holidays or some_day.isoweekday() > 5

    is_lone = not is_off(day) and is_off(day - DAY) and is_off(day + DAY)
    features = {
        "hour": clock.hour,
        "minute_of_day": 60 * clock.hour + clock.minute,
        "weekday": day.isoweekday(),
        "month": day.month,
        "quarter": (day.month + 2) // 3,
        "year": day.year,
        "day_of_year": day.timetuple().tm_yday,
        "season": [1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 1][day.month - 1],
        "is_weekend": day.isoweekday() > 5,
        "is_holiday": day in holidays,
        "holiday_name": holidays.get(day),
        "is_bridge_day": is_lone and (day - DAY in holidays or day + DAY in holidays),
        "lead_hours": (target_at - issued_at) / HOUR,
    }
    for days in DAY_LAGS:
        features[f"is_holiday_lag_{days}d"] = day - days * DAY in holidays
    return features
