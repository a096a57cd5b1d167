-- The stations whose own history is kept, and no history for any other.
-- Grain: (region, station). Input: unweighted (region, station, timezone).
delete from meta.stations;

insert into meta.stations from unweighted;

delete from history.stations as old
where not exists (from unweighted where station = old.station and timezone = old.timezone);
