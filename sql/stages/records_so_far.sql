-- The highest load that was known at each issue, from the start of a month or a year on.
-- Grain: (series, issued_at, since).
-- Input: asked (series, issued_at, since, until).
select asked.series, issued_at, since, max(value) as above
from asked
join history.load as known on known.series = asked.series
where measure = 'load' and quality = 'observed'
    and known.series between :first and :last
    and valid_at >= since and valid_at < until
    and available_at <= issued_at and coalesce(superseded_at > issued_at, true)
group by all
