-- A task's earliest issue with a target on or after a local day.
select min(issue.issued_at)
from meta.issues as issue
join (
    select calendar, min($step) as step
    from features.calendar as target
    where local_date >= :first
    group by calendar
) as opening on opening.calendar = issue.calendar and issue.end_step > opening.step
where issue.task = :task and issue.end_step > issue.first_step
