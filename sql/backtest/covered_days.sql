-- The local days that a task has labels for, and whether target weather was known at their issue.
-- Grain: local day.
select local_date, bool_or(has_weather) as has_weather
from (
    select c.local_date, $has_weather as has_weather
    from ($rows) as rows
    left join meta.series as s using (series)
    left join features.calendar as c on c.calendar = s.calendar and c.valid_at = rows.target_at
)
group by local_date
order by local_date
