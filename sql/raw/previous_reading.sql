-- What one file held for each key when it last delivered that key.
-- Input: names (name), the series or stations wanted.
select
    delivery.name, raw.measure, raw.valid_at, raw.$stated_at as stated_at,
    arg_max(raw.value, raw.delivery_id) as value
from raw.$kind as raw
join meta.deliveries as delivery using (delivery_id)
where delivery.source = $source and delivery.file = $file and delivery.build_id >= $since_build
    and delivery.name in (from names) and raw.valid_at >= $first_at
group by all
