-- Load, weather and calendar side by side, as they are best known now.
-- Grain: (series, valid_at), every interval from a series' first value to its last.
create or replace view readings as
with newest_load as (
    select
        series, step, min(quality::varchar) filter (measure = 'load') as quality,
        $load_measures
    from history.load
    where superseded_at is null
    group by series, step
),

newest_weather as (
    select region, step, $weather_measures
    from history.weather
    where superseded_at is null and quality != 'forecast'
    group by region, step
)

select
    s.series, c.valid_at, c.local_time, c.local_date, c.hour_ending,
    l.* exclude (series, step, quality), l.quality,
    s.region, w.* exclude (region, step), $degree_days,
    $calendar
from meta.series as s
join features.calendar as c
    on c.calendar = s.calendar and c.valid_at between s.first_at and s.last_at
left join newest_load as l on l.series = s.series and l.step = c.step
left join newest_weather as w on w.region = s.region and w.step = c.step;
