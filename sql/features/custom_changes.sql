-- Each moment from which some series' readings differ, and the interval that differs.
-- All that came before a series' since_at is told as one row, with the earliest interval.
-- Grain: a version. Input: starts (owner, series, region, since_at).
select owner, epoch_us(available_at) as at, step, measure = 'load' as is_load
from history.load
join starts using (series)
where available_at >= since_at and available_at >= $earliest and quality != 'forecast'

union all

select owner, epoch_us(available_at), step, false
from history.weather
join starts using (region)
where $with_weather
    and available_at >= since_at and available_at >= $earliest and quality != 'forecast'

union all

select owner, epoch_us(since_at) - 1, min(step), true
from history.load
join starts using (series)
where available_at < since_at and available_at < $latest and measure = 'load'
group by owner, since_at
