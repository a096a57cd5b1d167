-- The steps that a user's feature may read in each case whose load has not expired.
-- Grain: case. Input: cases (case, issued_at).
select
    cases."case" as piece, cases."case" as series, epoch_us(cases.issued_at) as known_at,
    greatest(state.step - :back, min(version.step)) as first, state.step as last
from cases
asof join features.load as state
    on state.series = cases."case" and state.available_at <= cases.issued_at
join history.load as version
    on version.series = cases."case" and version.available_at <= cases.issued_at
where state.load_latest is not null and version.measure = 'load'
group by cases."case", cases.issued_at, state.step
