-- The outputs whose newest attempt failed.
-- Grain: (task, output).
select task, output, written_at, error
from results.outputs
qualify row_number() over (partition by task, output order by written_at desc, forecast_id desc) = 1
    and error is not null
order by task, output
