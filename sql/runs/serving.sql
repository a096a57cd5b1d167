-- The run that serves a task: the one promoted last, with its model, or else the newest, without.
-- No forecast can have perfect weather, so a run that did comes after all others.
select run_id, model
from (
    select 2 as precedence, promotion_id as number, run_id, model
    from results.promotions
    where task = :task

    union all

    select if(weather = 'perfect', 0, 1), run_id, run_id, null
    from results.runs
    where task = :task
)
order by precedence desc, number desc
limit 1
