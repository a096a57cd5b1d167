-- When the newest label of some series that was known by a time became available.
select max(available_at)
from history.$target
where measure = '$target' and quality = 'observed' and available_at <= :by and series in :series
