-- The stored versions that state from some moment on still depends on: those before the part
-- being recomputed, back to one window before the newest value known at that moment that
-- still stands.
-- Only so many steps back are searched; `is_complete` says whether that was far enough.
-- The constant floor lets the scan drop most rows before it reads their names.
-- Input: recomputed (track, name, measure, since_step, since_at).
with earlier as not materialized (
    select
        r.track, r.since_at, r.since_step - $back as first_step,
        h.step, h.available_at, h.superseded_at, h.value
    from history.$table as h
    join recomputed as r on r.name = h.$key and r.measure = h.measure
        and h.step < r.since_step and h.step >= r.since_step - $back
    where h.quality = 'observed' and h.step >= :floor
),

heads as (
    select track, max(step) filter (available_at < since_at and superseded_at is null) as step
    from earlier
    group by track
)

select
    earlier.track, earlier.step, epoch_us(earlier.available_at) as available_at,
    epoch_us(earlier.superseded_at) as superseded_at, earlier.value,
    coalesce(heads.step - $reach >= earlier.first_step, false) as is_complete
from earlier
join heads using (track)
where heads.step is null or earlier.step > heads.step - $reach
