-- The temperature of each of a region's stations, with times in microseconds. A region has rows only
-- if it has several stations and no weights.
-- Grain: (station, step, available).
select
    station, step, epoch_us(available_at) as available,
    coalesce(epoch_us(superseded_at), 9223372036854775807) as superseded, value,
    quality = 'forecast' as is_forecast
from history.stations
semi join (from meta.stations where region = :region) using (station, timezone)
where valid_at >= :since and (:with_forecasts or quality != 'forecast')
order by station, step, available, superseded
