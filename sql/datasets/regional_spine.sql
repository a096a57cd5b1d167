-- A task's rows with one series standing for each region, which shares a calendar and weather.
-- Grain: (region, issued_at, target_at), where any of its series has a label.
select member.series, issue.issued_at, label.valid_at as target_at
from (
    select s.region, step, valid_at
    from history.$target
    left join meta.series as s using (series)
    where measure = '$target' and quality = 'observed' and superseded_at is null and $chosen
    group by all
) as label
join (
    select region, min(series) as series, any_value(calendar) as calendar
    from meta.series
    group by region
) as member using (region)
join ($issues) as issue on issue.calendar = member.calendar and issue.step = label.step
