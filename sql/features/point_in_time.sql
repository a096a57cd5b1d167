-- The one join behind training sets, backtests, forecasts and serving.
-- Grain: one row per row of the spine (series, issued_at, target_at and any other columns).
-- A version counts from its available_at until its superseded_at, so each look-up is a hash join
-- that finds at most one row. Joins are outer ones, which the planner leaves in this order.
with asked as (
    select spine.*, s.rowid::integer as _number, s.region as _region, s.calendar as _calendar
    from ($spine) as spine
    left join meta.series as s using (series)
)$tables

select
    asked.* exclude (_number, _region, _calendar),
    $columns
from asked
$joins
