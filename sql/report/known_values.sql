-- One measure of a series or region over a span, as it was known at a time.
-- Grain: target_at.
select
    valid_at as target_at,
    arg_max(value, available_at) as value,
    arg_max(quality::varchar, available_at) as quality
from history.$table
where $owner = :name and measure::varchar = :measure and quality != 'suspect'
    and valid_at >= :first and valid_at < :end
    and available_at <= :at and coalesce(superseded_at > :at, true)
group by valid_at
order by valid_at
