-- How far a source has been read: its newest time or, since forecasts and plans lie ahead, their
-- newest issue if that is earlier. Null if it has delivered nothing.
with delivered as (
    select delivery_id, last_at
    from meta.deliveries
    where source = :source and build_id >= :since_build
)

select least(
    (select max(last_at) from delivered),
    (
        select max($stated_at) from raw.$kind
        where :is_forecast and delivery_id in (select delivery_id from delivered)
    )
)
