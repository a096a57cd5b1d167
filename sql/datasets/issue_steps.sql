-- The steps that each of a task's issues forecasts.
-- Grain: (calendar, issued_at, step).
-- The planner counts an unnest as one row, and would choose a loop join for so few. Dealing the
-- steps into sixteen hands gives the same rows, and a better guess.
select calendar, issued_at, unnest(range(first_step + hand, end_step, 16)) as step
from meta.issues, range(16) as hands (hand)
where task = $task
