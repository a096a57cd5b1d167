-- How much of a day has a temperature, on the days that have any, once short gaps are filled.
-- Grain: (region, is_forecast).
select
    region,
    quality = 'forecast' as is_forecast,
    count(distinct step // :steps_a_day) as days,
    count(distinct step) / (days * :steps_a_day) as share
from history.weather
where measure = 'temperature'
group by region, is_forecast
order by region, is_forecast
