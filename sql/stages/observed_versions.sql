-- The observed versions of some series' load or daily energy, with times in microseconds.
-- Grain: (series, step, available).
select
    series, step, epoch_us(valid_at) as start, epoch_us(available_at) as available,
    coalesce(epoch_us(superseded_at), 9223372036854775807) as superseded, value
from history.$measure
where series between :first and :last and valid_at >= :since
    and measure = '$measure' and quality = 'observed'
