-- One series' newest forecast of each task, of those issued by a time.
-- Grain: (task, target_at).
select *
from results.forecasts
where series = $series and task in ($tasks) and issued_at <= $at
qualify rank() over (partition by task order by issued_at desc, forecast_id desc) = 1
order by task, target_at
