-- Tables of point_in_time.sql: the weather around each target, as known at each issue time.
-- Grain: (region, known_at, step), so that the series of a region share the work.
weather_asked as (
    select distinct asked._region as region, $known_at as known_at, target.step, $day_steps
    from asked
    left join $calendar as target
        on target.calendar = asked._calendar and target.valid_at = asked.target_at
),

-- Each issue's own picture of the weather, as far as the windows around its targets reach.
weather_path as (
    select span.region, span.known_at, span.step, $terms
    from (
        select region, known_at, unnest(range(min(step) - $before, max(step) + $after + 1)) as step
        from weather_asked
        group by region, known_at
    ) as span
    $term_joins
),

weather_windows as (
    select region, known_at, step, $windows
    from weather_path
    window path as (partition by region, known_at order by step)
),

weather as (
    select target.region, target.known_at, target.step, $columns
    from weather_asked as target
    left join weather_windows using (region, known_at, step)
    $joins
)
