-- A region's observed weather as it stood at a time.
-- Grain: (measure, step).
select measure::varchar as measure, step, value
from history.weather
where region = :region and quality in ('observed', 'interpolated')
    and available_at <= :by and coalesce(superseded_at > :by, true)
order by step
