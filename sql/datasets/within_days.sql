-- The rows whose time falls in a range of days on their series' clock.
-- Grain: that of the rows.
select given.*
from ($rows) as given
left join meta.series as s using (series)
where timezone(s.timezone, given.$column)::date between $first and $last
