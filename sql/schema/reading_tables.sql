-- What builds have learned about files beside their values. The tables are only appended to.
-- Format 3 added them, and the null values in raw.delivered that withdraw a value.

-- Grain: (source, file, build_id).
create table if not exists meta.moves (
    source varchar, file varchar, build_id integer, earlier_file varchar, earlier_build integer
);

-- Grain: (source, name, measure, valid_at, stated_at, value).
create table if not exists meta.placeholders (
    source varchar, build_id integer, name varchar, measure varchar,
    valid_at timestamptz, stated_at timestamptz, value double
);

-- A row when an override enters the events file, and another, withdrawn, when it leaves or changes.
-- Grain: (override_id, is_withdrawn).
create table if not exists raw.overrides (
    override_id integer, build_id integer, series varchar, starts_at timestamptz, ends_at timestamptz,
    action varchar, value double, note varchar, announced_at timestamptz, available_at timestamptz,
    is_withdrawn boolean
);
