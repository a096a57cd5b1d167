-- Whether a source's files, read with another encoding or decimal mark, contradict what is stored.
-- The one shows as a name that is spelled differently, the other as values off by a power of ten.
-- Input: in_files (name, measure, valid_at, stated_at, value).
with stored as (
    select delivery.name, raw.measure, raw.valid_at, raw.$stated_at as stated_at, raw.value
    from raw.$kind as raw
    join meta.deliveries as delivery using (delivery_id)
    where delivery.source = :source and delivery.build_id >= :since_build
),

respelled as (
    from stored
    where regexp_matches(name, '[^[:ascii:]]') and name not in (select name from in_files)
        and exists (from in_files where name not in (select name from stored))
),

compared as (
    select
        name, measure, valid_at, stored.stated_at,
        log10(abs(nullif(stored.value, 0) / nullif(in_files.value, 0))) as digits
    from stored
    join in_files using (name, measure, valid_at)
    where stored.stated_at is not distinct from in_files.stated_at
),

rescaled as (
    select name
    from compared
    group by name, measure, valid_at, stated_at
    having bool_and(digits != 0) and bool_or(abs(digits - round(digits)) < 1e-9)
)

select exists (from respelled) or exists (from rescaled)
