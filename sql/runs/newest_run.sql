-- The newest run of a task and with a number. Either may be null, for any.
from results.runs
where task = coalesce(:task, task) and run_id = coalesce(:run_id, run_id)
order by run_id desc
limit 1
