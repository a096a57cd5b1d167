-- Points a run's model at a file that was fitted again.
update models
set file = :file, checksum = :checksum, model_version = :model_version, inputs = :inputs,
    pruned_at = null
where run_id = :run_id and model = :model;

update runs set features = :features where run_id = :run_id;
