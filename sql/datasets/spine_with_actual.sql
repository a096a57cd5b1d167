-- A user's spine, with what was observed at each target.
-- Input: spine_rows (series, issued_at, target_at).
select spine_rows.*, label.value as actual
from spine_rows
left join (
    from history.$target
    where measure = '$target' and quality = 'observed' and superseded_at is null
) as label on label.series = spine_rows.series and label.valid_at = spine_rows.target_at
