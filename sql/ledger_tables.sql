-- The tables that nothing can make again: what was delivered, when, and under which project file.
-- They are only ever appended to. Every other table is derived from them.
create schema raw;
create schema meta;

create table meta.format as select $version::integer as version;

create table meta.builds (
    build_id integer, built_at timestamptz, project varchar, recipe varchar
);

create table meta.idle_builds (built_at timestamptz);

create table meta.sources (source varchar, build_id integer, fingerprint varchar);

create table meta.files (
    source varchar, file varchar, build_id integer, stat varchar, fingerprint varchar
);

create table meta.deliveries (
    delivery_id integer, build_id integer, kind varchar, source varchar, file varchar,
    name varchar, measure varchar, first_at timestamptz, last_at timestamptz,
    seconds integer, value_count bigint
);

-- Naming a column's compression saves DuckDB from trying each kind on it.
create table raw.load (
    source varchar using compression dict_fsst,
    series varchar using compression dict_fsst,
    measure varchar using compression dict_fsst,
    valid_at timestamptz using compression bitpacking,
    seconds integer using compression rle,
    available_at timestamptz using compression bitpacking,
    value double,
    build_id integer using compression rle,
    delivery_id integer using compression rle
);

create table raw.weather (
    source varchar, station varchar, measure varchar, valid_at timestamptz, seconds integer,
    available_at timestamptz, value double, build_id integer, delivery_id integer
);

create table raw.weather_forecast (
    source varchar, station varchar, measure varchar, valid_at timestamptz, seconds integer,
    issued_at timestamptz, value double, build_id integer, delivery_id integer
);

create table raw.load_forecast (
    source varchar, series varchar, measure varchar, valid_at timestamptz, seconds integer,
    issued_at timestamptz, value double, build_id integer, delivery_id integer
);

create table raw.known_ahead as from raw.load;

create table raw.events (
    build_id integer, series varchar, starts_at timestamptz, ends_at timestamptz, action varchar
);
