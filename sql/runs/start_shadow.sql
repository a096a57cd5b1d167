-- Has a run's model forecast beside the serving one, unless it does already.
insert into shadows by name
select :task as task, :run_id as run_id, :model as model, :now as started_at
where not exists (from shadows where run_id = :run_id and model = :model and retired_at is null)
