-- The last values known at each issue time: `back` intervals before the newest observed one.
-- Grain: (issue, back). Input: issues (issue, series, issued_at).
with asked as (
    select issues.*, state.step, unnest(range($count)) as back
    from issues
    asof join $state as state
        on state.series = issues.series and state.available_at <= issues.issued_at
    where state.${target}_latest is not null
)

select asked.issue, asked.back::integer as back, $value as value
from asked
$join
