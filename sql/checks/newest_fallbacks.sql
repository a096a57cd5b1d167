-- The fallbacks in one stored forecast.
-- Grain: series.
select
    series, any_value(issued_at) as issued_at, count(fallback) as fallbacks, count(*) as rows,
    list_sort(list_distinct(flatten(list(string_split(fallback, '+'))))) as reasons
from results.forecasts
where forecast_id = :forecast_id
group by series
having fallbacks > 0
order by series
