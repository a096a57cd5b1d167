-- Part of point_in_time.sql: state_known.sql once for each issue, and not for each of its targets.
left join (
    select asked.issued_at, $alias.*
    from (select distinct $on, issued_at from asked) as asked
    $known
) as $alias on $alias.$on = asked.$on and $alias.issued_at = asked.issued_at
