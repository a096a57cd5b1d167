-- The newest issued forecast of each series and task, of those issued by a time.
-- Grain: (task, series, target_at). Each row is one struct.
with newest as (
    select task, series, arg_max(forecast_id, (issued_at, forecast_id)) as forecast_id
    from results.forecasts
    where role = 'issued' and task in :tasks and issued_at <= coalesce(:at, 'infinity'::timestamptz)
        and series between :first and :last
    group by task, series
)

select stored
from results.forecasts as stored
semi join newest using (task, series, forecast_id)
order by task, series, target_at
