-- Moments at which some series' inputs were unusual: where a leak is most likely to show.
-- Grain: a few of each reason, at random. Input: audited (series).
with versions as (
    select series, valid_at, available_at, superseded_at, quality, step, measure as track
    from history.load
    semi join audited using (series)

    union all

    select s.series, valid_at, available_at, superseded_at, quality, step, measure
    from history.weather
    join (from meta.series semi join audited using (series)) as s using (region)
),

-- The highest and lowest loads, and the sharpest spikes and dips.
rare_values as (
    select series, available_at
    from (
        select
            series, available_at, value,
            value - (lag(value) over by_step + lead(value) over by_step) / 2 as spike
        from history.load
        semi join audited using (series)
        where measure = 'load' and quality = 'observed' and superseded_at is null
        window by_step as (partition by series order by step)
    )
    window own as (partition by series)
    qualify value in (min(value) over own, max(value) over own)
        or spike in (min(spike) over own, max(spike) over own)
),

moments as (
    select series, superseded_at as moment,
        if(quality = 'forecast', 'forecast run', 'revision') as reason
    from versions
    where superseded_at is not null

    union all

    select series, available_at, if(quality = 'suspect', 'suspect value', 'gap')
    from versions
    where quality != 'forecast'
    qualify quality != 'observed'
        or step - lag(step) over (partition by series, track order by step) > 1

    union all

    select series, available_at, 'rare value'
    from rare_values

    union all

    select s.series, c.valid_at + interval 1 hour, 'clock change'
    from (
        from features.calendar
        qualify epoch(local_time) - epoch(valid_at) != lag(epoch(local_time) - epoch(valid_at))
            over (partition by calendar order by step)
    ) as c
    join (from meta.series semi join audited using (series)) as s
        on s.calendar = c.calendar and c.valid_at between s.first_at and s.last_at
)

select series, epoch_us(moment) as issued_at, reason
from (select distinct * from moments)
qualify row_number() over (partition by reason order by hash(series, moment, :seed)) <= :count
order by all
