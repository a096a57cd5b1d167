-- The observed and forecast versions of a region's temperature, with times in microseconds.
-- Grain: (step, available).
select
    step, epoch_us(available_at) as available,
    coalesce(epoch_us(superseded_at), 9223372036854775807) as superseded, value,
    quality = 'forecast' as is_forecast
from history.weather
where region = :region and valid_at >= :since
    and measure = 'temperature' and quality in ('observed', 'forecast')
