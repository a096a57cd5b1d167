-- Each region's range of temperature, and the local hour at which its days are warmest.
-- Grain: region. Units: degrees Celsius. The hour is the phase of the daily cycle.
with local as (
    select w.region, w.temperature, c.local_date, radians(c.minute_of_day / 4) as angle
    from clean.weather as w
    left join (select distinct region, calendar from meta.series) as s using (region)
    left join features.calendar as c on c.calendar = s.calendar and c.valid_at = w.valid_at
)

select
    region,
    count(distinct local_date) as days,
    quantile_cont(temperature, 0.99) as hottest,
    quantile_cont(temperature, 0.01) as coldest,
    2 * sqrt(covar_pop(temperature, sin(angle)) ^ 2 + covar_pop(temperature, cos(angle)) ^ 2)
        as daily_swing,
    (degrees(atan2(covar_pop(temperature, sin(angle)), covar_pop(temperature, cos(angle)))) / 15
        + 24) % 24 as warmest_hour
from local
group by region
order by region
