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

create table raw.events (
    build_id integer, series varchar, starts_at timestamptz, ends_at timestamptz, action varchar
);
