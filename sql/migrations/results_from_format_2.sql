-- Brings results.duckdb from format 1 or 2, which are alike, to format 3.
-- A model without a version is fitted again as of its run's cut-off when it is next needed.
alter table models add column model_version varchar;
alter table models add column inputs json;
alter table forecasts add column weather_run_age_hours double;
update meta.format set version = 3;
