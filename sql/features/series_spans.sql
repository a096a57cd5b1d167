-- Each series' first and last step, and about how many gaps and revisions it has.
-- Grain: series.
select
    series, min(step) as first, max(step) as last,
    max(step) - min(step) - count(*) filter (quality = 'observed' and superseded_at is null) as gaps,
    count(superseded_at) as revisions
from history.load
where measure = 'load'
group by series
order by series
