-- A task's stored forecasts whose actual has arrived.
-- Of reruns of one issue, hindsight must not win: one that was made live counts before a replay, one
-- within an hour of its schedule before a later one, and then the last.
-- Grain: (series, scheduled_at, target_at), for the issued forecast and for each shadow.
select f.*, label.value as actual, c.hour, c.is_holiday
from (
    from results.forecasts
    where task = :task and local_date between :first and :last
        and (len(:series::varchar[]) = 0 or series in :series::varchar[])
    qualify rank() over (
        partition by series, scheduled_at, if(role = 'shadow', (run_id, model), null)
        order by
            stored_at > issued_at + interval 1 hour,
            greatest(issued_at, scheduled_at + interval 1 hour),
            forecast_id desc
    ) = 1
) as f
join history.$target as label on label.series = f.series and label.valid_at = f.target_at
left join meta.series as s on s.series = f.series
left join features.calendar as c on c.calendar = s.calendar and c.valid_at = f.target_at
where label.measure = '$target' and label.quality = 'observed' and label.superseded_at is null
order by f.series, f.issued_at, f.target_at
