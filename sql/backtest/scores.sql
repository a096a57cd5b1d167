-- Each model's errors on each series. An error is the forecast less the actual.
-- Grain: (series, model).
-- Units: the target's for mae, rmse, bias, peak_mae and pinball; hours for peak_hour_mae; else percent.
-- Input: predictions (series, model, issued_at, target_at, forecast, actual, and any quantiles).
-- An actual under a millionth of its series' mean size is rounding dust, and counts as zero.
with sizes as (
    select series, 1e-6 * avg(abs(actual)) as dust, min(actual) as lowest
    from predictions
    group by all
),

errors as (
    select
        series::varchar as series, model::varchar as model, count(*) as rows,
        avg(abs(forecast - actual)) as mae,
        sqrt(avg((forecast - actual) ^ 2)) as rmse,
        -- A series that goes below zero passes through it, where a percentage means nothing.
        100 * avg(abs(forecast - actual) / actual) filter (actual > dust and lowest >= -dust) as mape,
        count(*) filter (abs(actual) <= dust) as mape_left_out,
        100 * sum(abs(forecast - actual)) / nullif(sum(abs(actual)), 0) as wape,
        avg(forecast - actual) as bias,
        avg(list_avg([$losses]::double[])) as pinball,
        100 * avg(($in_band)::integer) as coverage
    from predictions
    join sizes using (series)
    group by all
),

dated as (
    select
        series::varchar as series, model::varchar as model, c.local_date,
        issued_at, target_at, forecast, actual,
        issued_at <= target_at - to_minutes(c.minute_of_day) as is_before_day
    from predictions
    left join meta.series as s using (series)
    left join features.calendar as c on c.calendar = s.calendar and c.valid_at = target_at
),

-- A day's curve is the last one issued before the day began. A target that was not forecast by
-- then counts by its first forecast.
curves as (
    select
        series, model, local_date, target_at, any_value(actual) as actual,
        coalesce(max(issued_at) filter (is_before_day), min(issued_at)) as issued_at,
        coalesce(
            arg_max(forecast, issued_at) filter (is_before_day), arg_min(forecast, issued_at)
        ) as forecast
    from dated
    group by series, model, local_date, target_at
),

days as (
    select
        series, model, max(forecast) - max(actual) as peak_error,
        epoch(arg_max(target_at, (forecast, -epoch(target_at))))
        - epoch(arg_max(target_at, (actual, -epoch(target_at)))) as seconds_off
    from curves
    group by series, model, local_date
    -- A curve patched together from many issues follows the load, and so has seen its peak.
    having count(*) > 1 and count(distinct issued_at) <= 2
),

peaks as (
    select
        series, model,
        avg(abs(peak_error)) as peak_mae, avg(abs(seconds_off)) / 3600 as peak_hour_mae
    from days
    group by all
)

select
    errors.*, peak_mae, peak_hour_mae,
    100 * (1 - errors.rmse / nullif(persistence.rmse, 0)) as skill
from errors
left join peaks using (series, model)
left join errors as persistence
    on persistence.series = errors.series and persistence.model = 'persistence'
