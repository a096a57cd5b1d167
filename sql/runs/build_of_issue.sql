-- The build that a task's first stored forecast within a minute of a time read.
select arg_min(build_id, forecast_id) as build_id
from results.forecasts
where task = :task
    and issued_at between :at::timestamptz - interval 1 minute and :at::timestamptz + interval 1 minute
