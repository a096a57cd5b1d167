-- Part of point_in_time.sql: an aggregate over a local day's intervals, as known at the issue.
-- The day is $days_before days before the target's. Inside, `target` is each of its intervals.
left join (
    select asked.series, asked.issued_at, asked.target_at, $aggregate as value
    from (select distinct series, _calendar, issued_at, target_at from asked) as asked
    left join $calendar as opening
        on opening.calendar = asked._calendar and opening.valid_at = asked.target_at
    left join $calendar as target
        on target.calendar = asked._calendar and target.local_date = opening.local_date - $days_before
    $joins
    group by all
) as $alias
    on $alias.series = asked.series and $alias.issued_at = asked.issued_at
    and $alias.target_at = asked.target_at
