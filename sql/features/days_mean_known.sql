-- Part of point_in_time.sql: an input's mean over each target's local day, as published by the issue.
-- Whole millionths add up to the same in any order.
left join (
    select
        asked.series, asked.issued_at, asked.target_at,
        avg(try_cast($value * 1e6 as hugeint)) / 1e6 as value
    from (select distinct series, _calendar, issued_at, target_at from asked) as asked
    left join $calendar as opening
        on opening.calendar = asked._calendar and opening.valid_at = asked.target_at
    left join $calendar as target
        on target.calendar = asked._calendar and target.local_date = opening.local_date
    $version
    group by all
) as $alias
    on $alias.series = asked.series and $alias.issued_at = asked.issued_at
    and $alias.target_at = asked.target_at
