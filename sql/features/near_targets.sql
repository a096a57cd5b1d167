-- A table of point_in_time.sql: the history that the lags reach, so that one scan serves them all.
near_targets as materialized (
    select series, measure, valid_at, step, available_at, superseded_at, value, quality
    from history.load
    where $near and $among
)
