-- The tasks that have issued forecasts: since when, the newest one, and whether any was no replay.
-- Grain: task.
select
    task,
    min(scheduled_at) as first_at,
    arg_max(forecast_id, (issued_at, forecast_id)) as newest_id,
    max(local_date) as last_day,
    bool_or(stored_at <= issued_at + interval 1 hour) as is_live
from results.forecasts
where role = 'issued'
group by task
order by task
