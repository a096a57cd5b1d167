-- Each model's errors on each series. An error is the forecast less the actual.
-- Grain: (series, model).
-- Units: the target's for mae, rmse, bias, peak_mae and pinball; hours for peak_hour_mae; else percent.
-- Input: predictions (series, model, issued_at, target_at, forecast, actual, and any quantiles).
with errors as (
    select
        series::varchar as series, model::varchar as model, count(*) as rows,
        avg(abs(forecast - actual)) as mae,
        sqrt(avg((forecast - actual) ^ 2)) as rmse,
        100 * avg(abs((forecast - actual) / actual)) filter (actual != 0) as mape,
        count(*) filter (actual = 0) as mape_left_out,
        100 * sum(abs(forecast - actual)) / nullif(sum(abs(actual)), 0) as wape,
        avg(forecast - actual) as bias,
        avg(list_avg([$losses]::double[])) as pinball,
        100 * avg(($in_band)::integer) as coverage
    from predictions
    group by all
),

-- A target that was forecast many times counts towards its day's peak once, by its last forecast.
targets as (
    select
        series::varchar as series, model::varchar as model, target_at,
        arg_max(forecast, issued_at) as forecast, any_value(actual) as actual
    from predictions
    group by all
),

days as (
    select
        series, model, max(forecast) - max(actual) as peak_error,
        epoch(arg_max(target_at, (forecast, -epoch(target_at))))
        - epoch(arg_max(target_at, (actual, -epoch(target_at)))) as seconds_off
    from targets
    left join meta.series as s using (series)
    left join features.calendar as c on c.calendar = s.calendar and c.valid_at = target_at
    group by series, model, c.local_date
    having count(*) > 1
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
