-- Empty tables for all that is derived from raw. Their columns follow the project's features.
create schema if not exists history;
create schema if not exists clean;
create schema if not exists features;

-- Writing is most of a build. Enums cost half of what text does, and naming a column's compression
-- saves DuckDB from trying each kind on it.
create or replace table history.load (
    series varchar using compression dict_fsst,
    measure $measure using compression rle,
    valid_at timestamptz using compression bitpacking,
    step bigint using compression bitpacking,
    available_at timestamptz using compression bitpacking,
    superseded_at timestamptz using compression rle,
    value double,
    quality $quality using compression rle,
    build_id integer using compression rle
);

create or replace table history.energy as from history.load;

create or replace table history.weather (
    region varchar, measure $measure, valid_at timestamptz, step bigint,
    available_at timestamptz, superseded_at timestamptz,
    value double, quality $quality, stations integer, build_id integer
);

create or replace table history.stations (
    station varchar, timezone varchar, valid_at timestamptz, step bigint,
    available_at timestamptz, superseded_at timestamptz,
    value double, quality $quality, build_id integer
);

create or replace table features.load (
    series varchar using compression dict_fsst,
    valid_at timestamptz using compression bitpacking,
    available_at timestamptz using compression bitpacking,
    step bigint using compression bitpacking
    $load_state
);

create or replace table features.energy (
    series varchar, valid_at timestamptz, available_at timestamptz, step bigint $energy_state
);

create or replace table features.weather (
    region varchar, valid_at timestamptz, available_at timestamptz, step bigint $weather_state
);

create or replace table meta.recipes (part varchar, name varchar, fingerprint varchar);

create or replace table meta.series (
    series varchar, region varchar, calendar varchar, timezone varchar, unit varchar,
    first_at timestamptz, last_at timestamptz
);

create or replace table meta.totals (total varchar, part varchar, factor double);

create or replace table meta.stations (region varchar, station varchar, timezone varchar);

create or replace table meta.issues (
    task varchar, calendar varchar, issued_at timestamptz, first_step bigint, end_step bigint
);

create or replace table meta.catalog (
    name varchar, kind varchar, subject varchar, unit varchar, description varchar
);
