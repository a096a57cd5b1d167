-- Each model's errors by lead day. Day 1 has the targets that start within 24 hours of their issue.
-- Grain: (series, model, lead_day). Units: the target's for mae; else percent.
-- Input: predictions (series, model, issued_at, target_at, forecast, actual).
with sizes as (
    select series, 1e-6 * avg(abs(actual)) as dust, min(actual) as lowest  -- As in scores.sql.
    from predictions
    group by all
)

select
    series::varchar as series, model::varchar as model,
    floor((epoch(target_at) - epoch(issued_at)) / 86400)::integer + 1 as lead_day,
    count(*) as rows, avg(abs(forecast - actual)) as mae,
    100 * avg(abs(forecast - actual) / actual) filter (actual > dust and lowest >= -dust) as mape,
    100 * sum(abs(forecast - actual)) / nullif(sum(abs(actual)), 0) as wape
from predictions
join sizes using (series)
group by all
order by series, lead_day, model
