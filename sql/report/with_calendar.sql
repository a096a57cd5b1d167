-- Rows with their target's local time, in its order.
-- Input: rows (series, target_at, ...).
select rows.*, c.local_time, c.local_date, c.minute_of_day, c.hour, c.weekday, c.season
from rows
left join meta.series as s using (series)
left join features.calendar as c on c.calendar = s.calendar and c.valid_at = rows.target_at
order by rows.target_at
