-- The keys that some new sources have delivered.
select delivery.name, raw.measure, raw.valid_at, raw.$stated_at as stated_at
from raw.$kind as raw
join meta.deliveries as delivery using (delivery_id)
where delivery.source in :new
