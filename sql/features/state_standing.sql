-- The rows of a state table that stood at one moment and, if compared by >=, all that follow.
-- Finding each one's newest time first is far quicker than an ASOF join, which sorts the table.
-- One that had no row yet gives its first, which no as-of look-up at that moment will match.
select state.*
from (from $table where $among) as state
semi join (
    select $owner as owner,
        coalesce(max(available_at) filter (available_at <= $moment), min(available_at)) as available_at
    from $table
    where $among
    group by $owner
) as standing on standing.owner = state.$owner and state.available_at $compared standing.available_at
