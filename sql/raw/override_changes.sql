-- Appends the overrides that are new in the events file, and withdraws those that have left it.
-- Input: listed (series, starts_at, ends_at, action, value, note, announced_at, announced_by).
insert into raw.overrides by name
with standing as (
    select *, (series, starts_at, ends_at, action, value, note, announced_at) as event from ($standing)
),

in_file as (
    select
        series, starts_at, ends_at, action, value, note, announced_at,
        (series, starts_at, ends_at, action, value, note, announced_at) as event,
        -- Given only the day, that is its end, unless this build is on that day.
        if(:now between announced_at and announced_by, :now, announced_by) as stated_at
    from listed
),

gone as (
    from standing anti join in_file on standing.event is not distinct from in_file.event
),

added as (
    select
        in_file.*,
        row_number() over (order by in_file.event)
            + (select coalesce(max(override_id), 0) from raw.overrides) as override_id
    from in_file anti join standing on standing.event is not distinct from in_file.event
),

-- A row that was edited is one that has gone and one that is new, for the same series and time.
edits as (
    select gone.override_id as old_id, added.override_id as new_id, gone.available_at as old_from
    from gone
    join added
        on added.series is not distinct from gone.series
        and added.starts_at < gone.ends_at and gone.starts_at < added.ends_at
),

looks as (
    select built_at from meta.builds where build_id < :build and :had_file
    union all
    select built_at from meta.idle_builds where :had_file
),

-- What a build saw outranks what the file says. An announcement is not believed if a build has
-- looked since, before the event was over, or if it is no later than the row that it replaces.
timed as (
    select
        * exclude (event, stated_at),
        if(
            exists (from looks where built_at >= stated_at and built_at < ends_at)
                or exists (from edits where new_id = override_id and old_from >= stated_at),
            greatest(stated_at, :now),
            coalesce(stated_at, :now)
        ) as available_at
    from added
)

select *, :build as build_id, false as is_withdrawn from timed

union all by name

select
    * exclude (event, build_id, is_withdrawn, available_at), :build as build_id, true as is_withdrawn,
    coalesce(
        (
            select min(timed.available_at) from edits join timed on timed.override_id = new_id
            where old_id = gone.override_id
        ),
        :now
    ) as available_at
from gone
