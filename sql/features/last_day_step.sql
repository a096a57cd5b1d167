-- The interval with the target's clock time on the latest day that the newest value reaches.
left join $calendar as head
    on head.calendar = asked._calendar and head.step = load_state.step
left join (
    select calendar, local_date, minute_of_day, min(step) as step
    from $calendar
    group by all
) as last_day
    on last_day.calendar = asked._calendar and last_day.minute_of_day = target.minute_of_day
    and last_day.local_date = least(
        target.local_date - 1,
        head.local_date - (head.minute_of_day < target.minute_of_day)::integer
    )
