-- A version of each sum whenever one of its parts changes: null while any part has no observed value.
-- Values are added as whole billionths, so a sum does not depend on the order of its parts.
-- Grain: (feed, step, available_at), in that order. Input: terms (feed, part, factor, parts, since).
with versions as not materialized (
    select
        t.feed, t.parts, h.step, h.valid_at, h.available_at, h.superseded_at, h.build_id,
        round(h.value * t.factor * 1e9)::hugeint as amount
    from history.load as h
    join terms as t on t.part = h.series and epoch_us(h.valid_at) >= t.since
    where h.measure = 'load' and h.quality = 'observed' and h.valid_at >= :earliest
),

changes as (
    select
        feed, parts, step, valid_at, moment,
        sum(amount) as amount, sum(known) as known, max(build_id) as build_id
    from (
        select feed, parts, step, valid_at, available_at as moment, amount, 1 as known, build_id
        from versions
        union all
        select feed, parts, step, valid_at, superseded_at, -amount, -1, build_id
        from versions
        where superseded_at is not null
    )
    group by all
),

sums as (
    select
        feed, step, valid_at, moment, max(build_id) over so_far as build_id,
        if(sum(known) over so_far = parts, (sum(amount) over so_far)::double / 1e9, null) as value
    from changes
    window so_far as (partition by feed, step order by moment)
)

select
    feed::uinteger as feed, step, epoch_us(valid_at) as valid_at,
    epoch_us(moment) as available_at, value, build_id
from sums
qualify value is distinct from lag(value) over (partition by feed, step order by moment)
order by feed, step, available_at
