-- Some series' newest observed interval, from the last moment before their since_at on.
-- Grain: (owner, at). Input: starts (owner, series, since_at).
with own as not materialized (
    from features.load
    join starts using (series)
    where step is not null
)

select owner, epoch_us(available_at) as at, step as head, load_latest is not null as is_fresh
from own
where available_at >= since_at and available_at >= :earliest

union all

select
    owner, epoch_us(since_at) - 1,
    arg_max(step, available_at), arg_max(load_latest is not null, available_at)
from own
where available_at < since_at and available_at < :latest
group by owner, since_at
