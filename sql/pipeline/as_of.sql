-- Each series' state as it was known at a moment, and now.
-- Grain: series.
create or replace macro features_as_of(t) as table
$join
order by 1;

create or replace view features.current as
from features_as_of(now());
