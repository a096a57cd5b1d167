-- Each model's errors over all series, by day, lead time, local hour, holiday and daily peak.
-- Grain: (by, value, model). A day's value counts from 1970.
-- Units: the target's for mae and bias; percent for mape and coverage.
-- Input: predictions (series, model, scheduled_at, target_at, local_date, hour, is_holiday,
-- forecast, actual, in_band).
with labelled as (
    select
        *,
        ((epoch(target_at) - epoch(scheduled_at)) // 3600)::integer as lead_hours,
        actual = max(actual) over (partition by series, model, scheduled_at, local_date) as is_peak,
        1e-6 * avg(abs(actual)) over (partition by series) as dust  -- As in backtest/scores.sql.
    from predictions
),

long as (
    select *, unnest([
        {'by': 'day', 'value': (local_date - date '1970-01-01')::integer},
        {'by': 'lead_hours', 'value': lead_hours}, {'by': 'hour', 'value': hour},
        {'by': 'holiday', 'value': is_holiday::integer}, {'by': 'peak', 'value': is_peak::integer}
    ]) as part
    from labelled
)

select
    part.by as by, part.value as value, model, count(*) as rows,
    avg(abs(forecast - actual)) as mae,
    if((select bool_or(actual < -dust) from labelled), null, 100 * avg(abs(forecast / actual - 1)) filter (actual > dust)) as mape,
    avg(forecast - actual) as bias,
    100 * avg(in_band::integer) as coverage
from long
group by all
order by all
