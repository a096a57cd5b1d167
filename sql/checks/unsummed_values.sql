-- The cases at which a stored sum is not the sum of its parts as they stood then.
-- Grain: series, with its first such case.
-- Inputs: cases (series, issued_at), terms (series, part, factor). Each sum is its own part, times -1.
with intervals as (
    select
        c.series, c.issued_at, h.valid_at, count(*) as known,
        bool_or(t.part = c.series) as is_stored,
        sum(t.factor * h.value) as gap, sum(abs(t.factor * h.value)) as size
    from cases as c
    join terms as t using (series)
    join history.load as h on h.series = t.part
        and h.valid_at between c.issued_at - interval 3 day and c.issued_at + interval 1 day
    where h.measure = 'load' and h.quality = 'observed' and h.available_at <= c.issued_at
        and coalesce(h.superseded_at > c.issued_at, true)
    group by all
)

select series, issued_at, valid_at
from intervals
join (select series, count(*) as wanted from terms group by all) using (series)
where if(is_stored, known < wanted or abs(gap) > 1e-9 * (size + wanted), known = wanted - 1)
    -- An event may have set the sum, or a revision of it, aside.
    and not exists (
        from history.load as h
        where h.series = intervals.series and h.valid_at = intervals.valid_at and h.quality = 'suspect'
    )
qualify row_number() over (partition by series order by issued_at, valid_at) = 1
order by series
