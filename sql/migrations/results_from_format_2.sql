-- Brings results.duckdb from format 1 or 2, which are alike, to format 3.
-- A model without a version is fitted again as of its run's cut-off when it is next needed.
alter table models add column model_version varchar;
alter table models add column inputs json;
alter table scores add column kind varchar;
alter table models add column pruned_at timestamptz;

-- A table when the file is written. Until then, readers get a view of the file as it is.
create or replace $kind forecasts as
with zones as (
    -- A calendar's name starts with its time zone.
    select run_id, key as series, split_part(value ->> '$$', ' ', 1) as zone
    from $older.runs, json_each(calendars)
),

of_runs as (
    select run_id, any_value(unit) as unit, mode(zone) as zone
    from $older.runs left join zones using (run_id)
    group by run_id
),

promoted as (
    select
        task, run_id, promoted_at,
        lead(promoted_at, 1, 'infinity') over (partition by task order by promotion_id) as until
    from $older.promotions
)

select
    f.*,
    null::double as weather_run_age_hours,
    if(promoted.run_id <> f.run_id, 'shadow', 'issued') as role,
    f.forecast as model_forecast,
    null::varchar as override,
    timezone(coalesce(zones.zone, of_runs.zone), f.target_at)::date as local_date,
    of_runs.unit
from $older.forecasts as f
left join of_runs on of_runs.run_id = f.run_id
left join zones on zones.run_id = f.run_id and zones.series = f.series
left join promoted
    on promoted.task = f.task and f.stored_at >= promoted.promoted_at and f.stored_at < promoted.until
order by f.forecast_id, f.series, f.target_at;

update meta.format set version = 3;
