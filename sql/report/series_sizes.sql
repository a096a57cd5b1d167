-- Each series' mean load, and its peak and marks in one forecast.
-- Grain: series.
with sizes as (
    select series, avg(abs(value)) as size
    from history.load
    where measure = 'load' and superseded_at is null and quality = 'observed'
    group by series
),

issued as (
    select
        series, max(forecast) as highest,
        count(fallback) > 0 as has_fallback, count(override) > 0 as has_override
    from results.forecasts
    where forecast_id = :id
    group by series
),

peaks as (
    select series, max(peak) as peak from results.forecast_days where forecast_id = :id group by series
)

select series, size, coalesce(peak, highest) as peak, has_fallback, has_override
from meta.series
left join sizes using (series)
left join issued using (series)
left join peaks using (series)
order by series
