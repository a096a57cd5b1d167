-- Each run's models, with their backtest scores averaged over series.
-- Grain: (run_id, model, weather). A promotion stands until the task's next one.
with promoted as (
    select arg_max((run_id, model), promotion_id) as choice
    from results.promotions
    group by task
)

select
    r.run_id, r.task, r.trained_at, r.cut_off, r.test_from, r.test_to, s.weather, s.model,
    count(*) as series, avg(s.mae) as mae, avg(s.rmse) as rmse, if(count(s.mape) = count(*), avg(s.mape), null) as mape,
    avg(s.wape) as wape,
    avg(s.coverage) as coverage, avg(s.skill) as skill,
    s.model = r.best_model as is_best,
    (r.run_id, s.model) in (from promoted) as is_promoted,
    (r.run_id, s.model) in (select (run_id, model) from results.shadows where retired_at is null) as is_shadow
from results.runs as r
join results.scores as s using (run_id)
where coalesce(s.kind, 'series') = 'series'  -- No mean mixes a total with its parts.
group by all
order by r.run_id, s.weather, mae, s.model
