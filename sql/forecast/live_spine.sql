-- The rows of a live forecast, after those issued since the fit's cut-off that it may update on.
-- Grain: (series, issued_at, target_at).
-- Input: live (series, issued_at, scheduled_at, target_at).
with changed as (
    select distinct series, step
    from history.$target
    where available_at > :cut_off and series between :first and :last
),

since_cut_off as (
    select series, step, valid_at as target_at, min(available_at) as first_actual_at
    from history.$target
    semi join changed using (series, step)
    where measure = '$target' and quality = 'observed' and series between :first and :last
    group by all
    having first_actual_at > :cut_off and first_actual_at <= :at
)

select
    series, issued_at, target_at, issued_at as scheduled_at,
    false as is_asked
from since_cut_off
join (select series, min(least(issued_at, scheduled_at)) as until from live group by series)
    using (series)
join meta.series using (series)
join ($issues) as issue using (calendar, step)
where issued_at < until

union all

select series, issued_at, target_at, scheduled_at, true
from live
