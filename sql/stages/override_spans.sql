-- Each override, with the times from and until which it was known, as far as a build had read.
-- Grain: override_id. A null series is every series that is not a total.
select
    override_id, series, starts_at, ends_at, action, value,
    coalesce(note, printf('%s %.10g', action, value)) as note,
    min(available_at) filter (not is_withdrawn) as known_from,
    min(available_at) filter (is_withdrawn) as known_until
from raw.overrides
where build_id <= coalesce(:build_id, build_id)
group by all
order by known_from, override_id
