-- About how many rows a task has for each series, without making them.
-- Grain: series.
with per_day as (
    select calendar, sum(end_step - first_step) / (epoch(max(issued_at) - min(issued_at)) / 86400) as rows
    from meta.issues
    where task = :task
    group by calendar
)

select series, coalesce(rows * epoch(last_at - first_at) / 86400, 0)
from meta.series
left join per_day using (calendar)
