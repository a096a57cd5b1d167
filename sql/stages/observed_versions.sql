-- What labels are chosen from.
-- Grain: (series, target_at, available_at).
select series, valid_at as target_at, available_at, superseded_at, value
from history.$target
where series in :series and measure = '$target' and quality = 'observed'
