-- Part of point_in_time.sql: load less an external forecast, over the last $steps steps known.
-- Whole millionths add up to the same in any order.
left join (
    select
        asked.series, asked.issued_at,
        avg(try_cast(($load - $forecast) * 1e6 as hugeint)) / 1e6 as value
    from (
        select asked.series, asked.issued_at, load_state.step - back as step
        from (select distinct series, _number, issued_at from asked) as asked
        $state
        cross join range($steps) as steps (back)
    ) as asked
    $versions
    group by all
) as $alias on $alias.series = asked.series and $alias.issued_at = asked.issued_at
