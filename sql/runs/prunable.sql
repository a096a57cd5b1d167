-- The model files of the runs before each task's newest `keep`, but for those that are shadowing.
-- Grain: (run_id, model).
select task, run_id, file
from (from results.runs qualify row_number() over (partition by task order by run_id desc) > :keep)
anti join (from results.shadows where retired_at is null) using (run_id)
join results.models using (run_id)
where pruned_at is null
