-- A source's newest stored values, where a file now has blank cells.
-- Grain: (name, measure, valid_at, stated_at). Input: blanks, with the same four columns.
with stored as (
    select
        delivery.name, raw.measure, raw.valid_at, raw.seconds, raw.$stated_at as stated_at,
        raw.value, delivery_id
    from raw.$kind as raw
    join meta.deliveries as delivery using (delivery_id)
    where delivery.source = :source and delivery.build_id >= :since_build
        and raw.valid_at >= :first_at
)

select * exclude (delivery_id)
from stored
semi join blanks using ($key)
qualify delivery_id = max(delivery_id) over (partition by name, measure, valid_at, stated_at)
    and value is not null
