-- A task's newest forecast of record.
select forecast_id, issued_at
from results.forecasts
where task = :task and role = 'issued'
order by issued_at desc, forecast_id desc
limit 1
