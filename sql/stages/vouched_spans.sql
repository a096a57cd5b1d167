-- The periods that the newest build's events vouch for. A null series is every series.
select series, starts_at, epoch_us(starts_at) as start, epoch_us(ends_at) as "end"
from raw.events
where action = 'vouch' and build_id = (select max(build_id) from meta.builds)
