-- The tables of results.duckdb that format 3 added. New files and migrated ones both get them.
create table forecast_days (
    forecast_id integer, series varchar, period date, energy double, energy_q10 double, energy_q90 double,
    peak double, peak_q10 double, peak_q90 double, peak_at timestamptz,
    above double, p_above double, covered double
);

create table shadows (
    task varchar, run_id integer, model varchar, started_at timestamptz, retired_at timestamptz
);

create table outputs (
    forecast_id integer, task varchar, output varchar, path varchar,
    written_at timestamptz, error varchar
);
