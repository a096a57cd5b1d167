-- What one file held for each key when it last delivered that key. A withdrawn value is null.
-- Inputs: names (name), the series or stations wanted; lineage (file, first_build, last_build).
select
    delivery.name, raw.measure, raw.valid_at, arg_max(raw.seconds, raw.delivery_id) as seconds,
    raw.$stated_at as stated_at, arg_max_null(raw.value, raw.delivery_id) as value
from raw.$kind as raw
join (
    select delivery_id, name
    from meta.deliveries
    join lineage using (file)
    where source = :source and build_id between first_build and last_build and name in (from names)
) as delivery using (delivery_id)
where raw.valid_at >= :first_at
group by all
