-- Ends the state of a user's feature that can no longer be computed: null from the first moment
-- that it has missed. Rows with no valid_at are earlier ends, and are replaced.
create or replace temp table last_computed as
select series, max(available_at) as available_at
from $table
where valid_at is not null
group by series;

create or replace temp table first_missed as
select state.series, min(state.available_at) as available_at
from features.load as state
join last_computed as last on last.series = state.series and state.available_at > last.available_at
group by state.series;

delete from $table as old
using first_missed
where old.series = first_missed.series and old.available_at >= first_missed.available_at;

insert into $table by name
from first_missed;
