-- What restating a source would hide: values that its files have dropped, and earlier versions
-- of values that were revised between builds.
-- Input: in_files (name, measure, valid_at, stated_at).
with stored as (
    select
        delivery.name, raw.measure, raw.valid_at, raw.$stated_at as stated_at,
        count(distinct raw.value) > 1 and count(distinct raw.build_id) > 1 as was_revised
    from raw.$kind as raw
    join meta.deliveries as delivery using (delivery_id)
    where delivery.source = :source and delivery.build_id >= :since_build
        and raw.measure = :measure and (not :only_shared or delivery.name in (select name from in_files))
    group by all
)

select
    count(*) filter (held.valid_at is null) as dropped,
    count(*) filter (stored.was_revised) as revised
from stored
left join (select distinct * from in_files) as held
    on held.name = stored.name and held.measure = stored.measure
    and held.valid_at = stored.valid_at and held.stated_at is not distinct from stored.stated_at
