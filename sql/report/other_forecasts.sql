-- What to draw beside a series' forecast: the last issued for each target before its first, and the
-- last of each shadow for the same scheduled issue.
-- Grain: (role, target_at), and for shadows also (run_id, model).
select role, run_id, model, target_at, forecast
from results.forecasts
where task = :task and series = :series and target_at >= :first
    and if(role = 'issued', target_at < :target_at, scheduled_at = :scheduled_at)
qualify row_number() over (
    partition by role, target_at, if(role = 'shadow', (run_id, model), null)
    order by issued_at desc, forecast_id desc
) = 1
order by target_at, run_id, model
