-- Those of some numbers that their series or station has delivered before.
-- Input: numbers (name, measure, value).
select distinct delivery.name, raw.measure, raw.value
from raw.$kind as raw
join meta.deliveries as delivery using (delivery_id)
semi join numbers
    on numbers.name = delivery.name and numbers.measure = raw.measure and numbers.value = raw.value
where delivery.source = :source
