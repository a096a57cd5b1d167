-- Some series' newest values, with their local time.
-- Grain: (series, step), in that order. Input: checked (series).
select
    v.series, c.step, v.valid_at, c.local_date, c.minute_of_day, c.is_weekend, c.is_holiday,
    v.load, v.quality
from clean.load as v
semi join checked using (series)
left join meta.series as s using (series)
left join features.calendar as c on c.calendar = s.calendar and c.valid_at = v.valid_at
order by v.series, c.step
