-- The rows that an outlook fits on: a series' last years of targets, as known at a time. Each is
-- issued once, the day before, whatever the task's schedule.
-- Grain: (series, target_at).
with known as (
    select distinct series, valid_at
    from history.$target
    where series = :series and measure = '$target' and quality = 'observed' and available_at <= :at
)

select
    series,
    to_timestamp((epoch(valid_at)::bigint // 86400 - 1) * 86400) as issued_at,
    valid_at as target_at
from known
qualify epoch(valid_at) > epoch(max(valid_at) over ()) - :days * 86400
