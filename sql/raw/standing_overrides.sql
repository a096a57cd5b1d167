-- The overrides that the events file had when it was last read.
-- Grain: override_id.
from raw.overrides
qualify not bool_or(is_withdrawn) over (partition by override_id)
