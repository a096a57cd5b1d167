-- One series' newest forecast of each task, of those issued by a time.
-- Grain: (task, target_at). Each row is one struct.
select stored
from results.forecasts as stored
where series = :series and task in :tasks and issued_at <= coalesce(:at, 'infinity'::timestamptz)
qualify rank() over (partition by task order by issued_at desc, forecast_id desc) = 1
order by task, target_at
