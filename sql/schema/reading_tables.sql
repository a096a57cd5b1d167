-- What builds have learned about files beside their values. Both tables are only appended to.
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
