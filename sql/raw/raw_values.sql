-- The values of some deliveries, from each one's own starting time. Times are in microseconds.
-- Input: wanted (delivery_id, feed, since). The constant bounds let the scan skip row groups.
select
    wanted.feed, epoch_us(raw.valid_at) as valid_at, raw.seconds,
    epoch_us(raw.$stated_at) as stated_at, raw.value, raw.build_id, raw.delivery_id
from raw.$kind as raw
join wanted using (delivery_id)
where raw.delivery_id between :first_id and :last_id
    and raw.valid_at >= make_timestamptz(:since::bigint)
    and epoch_us(raw.valid_at) >= wanted.since
