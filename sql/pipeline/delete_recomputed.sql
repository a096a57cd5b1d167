-- Clears the rows that a recompute replaces. The constant bound lets the scan skip row groups.
-- Input: starts (name, since_at).
delete from history.$table as old
using starts
where old.$key = starts.name and old.valid_at >= starts.since_at and old.valid_at >= :earliest;

delete from features.$table as old
using starts
where old.$key = starts.name and old.available_at >= starts.since_at
    and old.available_at >= :earliest;
