-- The days on which a metered total leaves its parts, each with its worst interval; the worst first.
-- Losses make a steady share of a total, so a gap counts by how far it is from that share. It must be
-- ten times the usual distance, and half a percent of the total's usual size.
-- Grain: local day. Units: the project's.
with gaps as (
    select rest.valid_at, rest.load as gap, total.load as total
    from (from clean.load where series = :rest and quality = 'observed') as rest
    join (from clean.load where series = :total) as total using (valid_at)
),

usual as (
    select
        coalesce(median(gap / nullif(total, 0)), 0) as share,
        median(abs(total)) as size, max(valid_at) as newest_at
    from gaps
),

surprises as (
    select
        valid_at, gap, newest_at, abs(gap - share * total) as surprise,
        surprise > greatest(10 * median(abs(gap - share * total)) over (), 0.005 * size, 1e-6) as is_far
    from gaps, usual
)

select
    c.local_date, s.unit, arg_max(g.valid_at, surprise) as valid_at, arg_max(gap, surprise) as gap,
    bool_or(g.valid_at > newest_at - interval 1 day) as is_newest
from surprises as g
join meta.series as s on s.series = :total
join features.calendar as c on c.calendar = s.calendar and c.valid_at = g.valid_at
where is_far
group by all
order by max(surprise) desc, c.local_date
