-- A task's point-in-time training set.
-- Grain: (series, issued_at, target_at).
create view training.$task as
select * exclude (actual), actual
from ($join);
