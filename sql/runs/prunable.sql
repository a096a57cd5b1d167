-- The runs whose model files may go: those before each task's newest `keep` that are not shadowing.
select task, run_id
from (from results.runs qualify row_number() over (partition by task order by run_id desc) > :keep)
anti join (from results.shadows where retired_at is null) using (run_id)
where pruned_at is null
order by run_id
