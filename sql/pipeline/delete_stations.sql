-- Clears the stations' rows that a recompute replaces.
-- Input: starts (name, since_step), all on the grid of one time zone.
delete from history.stations as old
using starts
where old.station = starts.name and old.timezone = :timezone and old.step >= starts.since_step;
