-- Rows of `readings`, each as it was known at a time of its own: what users' features run on.
-- Grain: position. Input: wanted (position, piece, series, step, known_at).
with asked as (
    select wanted.*, s.region, s.calendar
    from wanted
    left join meta.series as s using (series)
),

known_load as (
    select asked.position, $load_measures, min(quality::varchar) filter (measure = 'load') as quality
    from asked
    left join (
        select * replace (coalesce(superseded_at, 'infinity') as superseded_at)
        from history.load
        where quality != 'forecast' and step between :first and :last and series in :series
    ) as version
        on version.series = asked.series and version.step = asked.step
        and version.available_at <= asked.known_at and asked.known_at < version.superseded_at
    group by asked.position
),

known_weather as (
    select asked.position, $weather_measures
    from (from asked where $with_weather) as asked
    left join (
        select * replace (coalesce(superseded_at, 'infinity') as superseded_at)
        from history.weather
        where quality != 'forecast' and step between :first and :last
    ) as version
        on version.region = asked.region and version.step = asked.step
        and version.available_at <= asked.known_at and asked.known_at < version.superseded_at
    group by asked.position
)

select
    asked.series || ' #' || asked.piece as series, asked.series as series_name,
    c.valid_at, c.local_time, c.local_date, c.hour_ending,
    l.* exclude (position), asked.region, w.* exclude (position), $degree_days,
    $calendar
from asked
left join features.calendar as c on c.calendar = asked.calendar and c.step = asked.step
left join known_load as l on l.position = asked.position
left join known_weather as w on w.position = asked.position
order by asked.position
