-- The time of a measure's newest observation as known at a moment and, if onward, at each later
-- moment when another arrives.
-- Grain: (series or region, available_at). All that had arrived by the moment is one row.
with arrivals as (
    select $owner, greatest(available_at, :moment) as known_at, max(valid_at) as valid_at
    from history.$table
    where measure = $measure and quality = 'observed' and $among
        and (:onward or available_at <= :moment)
    group by all
)

select
    $owner,
    known_at as available_at,
    max(valid_at) over (partition by $owner order by known_at) as valid_at
from arrivals
