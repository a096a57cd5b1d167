-- The sources that have delivered each series' load, and each station's weather.
-- Grain: (kind, name, source).
select distinct kind, name, source
from meta.deliveries
where kind in ('load', 'weather', 'weather_forecast')
