-- Where each series is, and the span of its values.
-- Grain: series. Input: placed (series, region, calendar, timezone, unit).
delete from meta.series;

insert into meta.series
select placed.*, span.first_at, span.last_at
from placed
left join (
    select series, min(valid_at) as first_at, max(valid_at) as last_at
    from history.load
    where measure = 'load'
    group by series
) as span using (series)
order by series;
