-- The newest version of each value.
-- Grain: (series, valid_at) and (region, valid_at). Units: the project's, and degrees Celsius.
create or replace view clean.load as
select series, valid_at, available_at, value as load, quality::varchar as quality
from history.load as newest
where measure = 'load' and superseded_at is null
    -- A suspect revision does not supersede a good value for features, but it is the newest.
    and not exists (
        from history.load as suspect
        where suspect.quality = 'suspect' and suspect.measure = 'load'
            and suspect.series = newest.series and suspect.step = newest.step
            and suspect.available_at > newest.available_at
    );

create or replace view clean.weather as
select region, valid_at, available_at, value as temperature, stations
from history.weather
where measure = 'temperature' and superseded_at is null and quality != 'forecast';
