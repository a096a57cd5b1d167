-- Every value as delivered. It is only ever appended to.
-- Grain: (delivery_id, valid_at, stated_at). What a delivery's values share is in meta.deliveries.
-- Naming a column's compression saves DuckDB from trying each kind on it.
create table raw.delivered (
    delivery_id integer using compression rle,
    valid_at timestamptz using compression bitpacking,
    seconds integer using compression rle,
    stated_at timestamptz using compression bitpacking,
    value double
);
