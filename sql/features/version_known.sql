-- The one version of an interval's value that stood at a given time, if there was one.
left join (
    select * replace (coalesce(superseded_at, 'infinity') as superseded_at)
    from $table
    where measure = $measure and $usable
) as $alias
    on $alias.$owner and $alias.step = $step
    and $alias.available_at <= $known_at and $known_at < $alias.superseded_at
