-- A calendar's intervals: each one's start in microseconds, local day and minute of that day.
-- Grain: step.
select
    step, epoch_us(valid_at) as start,
    (local_date - date '1970-01-01')::bigint as day, minute_of_day::bigint as minute
from $calendar
where calendar = :name and valid_at >= :since
order by step
