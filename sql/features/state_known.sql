-- Part of point_in_time.sql: the row of a state table that stood at each issue time.
-- An ASOF join sorts both sides, which is twice as quick on a number as on a series' name.
asof left join (
    select state.*, $key from $rows as state $numbering
) as $alias on $alias.$on = asked.$on and $alias.available_at <= asked.issued_at
