-- Runs, scores and forecasts. They have a file of their own, so that they never wait for a build.
create table runs (
    run_id integer, task varchar, weather varchar, trained_at timestamptz, build_id integer,
    cut_off timestamptz, test_from date, test_to date, refit varchar, best_model varchar,
    unit varchar, features json, schedule varchar, calendars json
);

create table scores (
    run_id integer, series varchar, model varchar, rows bigint,
    mae double, rmse double, mape double, mape_left_out bigint, wape double, bias double,
    pinball double, coverage double, peak_mae double, peak_hour_mae double, skill double,
    weather varchar, kind varchar
);

create table models (
    run_id integer, model varchar, file varchar, checksum varchar,
    model_version varchar, inputs json, pruned_at timestamptz
);

create table promotions (
    promotion_id integer, promoted_at timestamptz, task varchar, run_id integer, model varchar
);

-- Only ever appended to. A model's quantiles add columns.
create table forecasts (
    forecast_id integer, task varchar, series varchar, model varchar,
    issued_at timestamptz, scheduled_at timestamptz, target_at timestamptz,
    forecast double, fallback varchar, weather varchar,
    run_id integer, build_id integer, stored_at timestamptz,
    q05 double, q10 double, q50 double, q90 double, q95 double, weather_run_age_hours double,
    role varchar, model_forecast double, override varchar, local_date date, unit varchar
);

create schema meta;
create table meta.format as select $version::integer as version;
