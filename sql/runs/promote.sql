-- Pins a run's model for its task. One that was shadowing has no more need to.
insert into promotions by name
select
    coalesce(max(promotion_id), 0) + 1 as promotion_id, :now as promoted_at,
    :task as task, :run_id as run_id, :model as model
from promotions;

update shadows set retired_at = :now where run_id = :run_id and model = :model and retired_at is null;
