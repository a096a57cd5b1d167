-- Each moment from which some series' readings differ, and the interval that differs.
-- All that came before a series' since_at is told as one row, with the earliest interval.
-- Grain: a version's start or end. Input: starts (owner, series, region, since_at).
with versions as not materialized (
    select owner, since_at, available_at, superseded_at, step, measure = 'load' as is_load
    from history.load
    join starts using (series)
    where quality != 'forecast'

    union all

    select owner, since_at, available_at, superseded_at, step, false
    from history.weather
    join starts using (region)
    where :with_weather and quality != 'forecast'
)

select owner, epoch_us(available_at) as at, step, is_load
from versions
where available_at >= since_at and available_at >= :earliest

union all

-- A value that is withdrawn ends with no version after it.
select owner, epoch_us(superseded_at), step, false
from versions
where superseded_at >= since_at and superseded_at >= :earliest

union all

select owner, epoch_us(since_at) - 1, min(step), true
from history.load
join starts using (series)
where available_at < since_at and available_at < :latest and measure = 'load'
group by owner, since_at
