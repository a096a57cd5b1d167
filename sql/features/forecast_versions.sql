-- An external forecast's versions, without those that came after their interval had begun.
-- The one that stood when it began stands for good, so that no hindsight hides its error.
select * replace (if(superseded_at <= valid_at, superseded_at, null) as superseded_at)
from history.load
where available_at <= valid_at
