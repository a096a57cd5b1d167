-- Versions that count as known before the build that stored them, with nothing to vouch for that:
-- no value of that build near their time that was due by then, and was neither an edit nor late.
-- Grain: a series or region that has any, with its first. Times are in microseconds.
-- Inputs: deliveries, builds (build_id, built_at), looks (looked_at).
with held as (
    select
        source, name, measure, owner, built_at,
        min(min(first_at)) over (partition by source, name, measure, owner order by built_at) as held_from
    from deliveries
    join builds using (build_id)
    group by source, name, measure, owner, built_at
),

delivered as (
    select
        d.source, d.name, d.measure, d.owner, d.track, d.build_id, builds.built_at,
        epoch_us(raw.valid_at) as starts_at,
        starts_at + if(:has_length, raw.seconds * 1000000::bigint, 0) as ends_at,
        epoch_us(raw.$stated_at) as stated,
        case
            when :is_forecast then stated + d.delay
            when stated is null then ends_at + d.delay
            else greatest(stated, ends_at)
        end as due_at,
        d.build_id > min(d.build_id) over (
            partition by d.source, d.name, d.measure, d.owner, raw.valid_at, raw.$stated_at
        ) as is_edit
    from raw.$kind as raw
    join deliveries as d using (delivery_id)
    join builds on builds.build_id = d.build_id
),

believable as (
    select v.*
    from (select *, least(built_at, due_at + :late_within) as deadline from delivered) as v
    asof left join looks on looks.looked_at < v.deadline
    asof left join held
        on held.source = v.source and held.name = v.name and held.measure = v.measure
        and held.owner = v.owner and held.built_at <= looks.looked_at
    where not is_edit and not coalesce(
        looks.looked_at >= due_at and held.held_from <= if(:is_forecast, held.held_from, starts_at), false
    )
),

vouched as (
    select owner, track, build_id, unnest(range(first_hour, last_hour + 1)) as hour, due_at
    from (
        select
            owner, track, build_id, min(due_at) as due_at,
            floor((starts_at - :reach - :interval + 1) / 3.6e9)::bigint as first_hour,
            floor((ends_at + :reach - 1) / 3.6e9)::bigint as last_hour
        from believable
        group by all
    )
),

backdated as (
    select
        h.$owner as owner, h.measure::varchar as track, build_id, built_at,
        floor(epoch_us(valid_at) / 3.6e9)::bigint as hour,
        min(valid_at) as valid_at, min(available_at) as available_at
    from history.$table as h
    join builds using (build_id)
    where quality = if(:is_forecast, 'forecast', 'observed') and epoch_us(h.available_at) < built_at
        and h.$owner in (select owner from deliveries) and h.measure::varchar in (select track from deliveries)
    group by all
)

select
    owner, valid_at, available_at, build_id, make_timestamptz(built_at) as built_at,
    count(*) over (partition by owner) as hours
from backdated as b
anti join vouched as v
    on v.owner = b.owner and v.track = b.track and v.build_id = b.build_id and v.hour = b.hour
    and v.due_at <= epoch_us(b.available_at)
qualify row_number() over (partition by owner order by valid_at, available_at) = 1
order by owner
