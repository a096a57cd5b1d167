-- The values that one kind of source has delivered, each with what its delivery says of it.
-- Grain: (delivery_id, valid_at, stated time).
create view raw.$kind as
select
    source, name as $name, measure, valid_at, delivered.seconds, stated_at as $stated_at, value,
    build_id, delivery_id
from raw.delivered
join meta.deliveries using (delivery_id)
where kind = '$kind';
