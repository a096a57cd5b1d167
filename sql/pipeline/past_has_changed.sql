-- Whether builds after a given one have changed what counts as known at a moment: by values that are
-- dated back to before it, or by another project or events file. A restatement is meant to.
with later_values as (
    select available_at from history.load where build_id > :build_id
    union all
    select available_at from history.weather where build_id > :build_id
),

restatements as (
    select source from meta.sources
    group by source
    having min(build_id) <= :build_id and max(build_id) > :build_id
)

select not exists (from restatements) and (
    exists (from later_values where available_at <= :moment)
    or (select count(distinct (project, recipe)) > 1 from meta.builds where build_id >= :build_id)
)
