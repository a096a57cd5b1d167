-- Every forecast that a task's schedule asks for, with what was observed at its target.
-- Grain: (series, issued_at, target_at).
select s.series, issue.issued_at, label.valid_at as target_at, label.value as actual
from ($issues) as issue
join meta.series as s using (calendar)
join history.$target as label on label.series = s.series and label.step = issue.step
where label.measure = '$target' and label.quality = 'observed' and label.superseded_at is null
    and $chosen
