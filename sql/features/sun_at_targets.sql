-- Part of point_in_time.sql: the sun at the middle of each of $parts equal parts of $seconds seconds
-- from each target, averaged. Grain: (region, target_at). Units: degrees; W/m² on level ground.
-- Its position is by the Astronomical Almanac's low-precision formulas (Michalsky, 1988), without
-- refraction. Clear-sky radiation is by Haurwitz's model (1945).
left join (
    with angles as (
        select
            _region, target_at,
            radians(($location)[1]) as latitude,
            (epoch(target_at) + (part + 0.5) * $seconds / $parts - 946728000) / 86400 as days,  -- Since J2000.
            radians(357.528 + 0.9856003 * days) as mean_anomaly,
            radians(
                280.460 + 0.9856474 * days + 1.915 * sin(mean_anomaly) + 0.020 * sin(2 * mean_anomaly)
            ) as ecliptic_longitude,
            radians(23.439 - 0.0000004 * days) as obliquity,
            atan2(cos(obliquity) * sin(ecliptic_longitude), cos(ecliptic_longitude)) as right_ascension,
            asin(sin(obliquity) * sin(ecliptic_longitude)) as declination,
            radians(280.46061837 + 360.98564736629 * days + ($location)[2]) as sidereal_angle
        from (select distinct _region, target_at from asked), range($parts) as parts (part)
    ),

    heights as materialized (
        select
            _region, target_at,
            sin(latitude) * sin(declination)
            + cos(latitude) * cos(declination) * cos(sidereal_angle - right_ascension) as cos_zenith
        from angles
    )

    -- Whole millionths add up to the same in any order.
    select
        _region, target_at,
        avg((degrees(asin(greatest(least(cos_zenith, 1), -1))) * 1e6)::bigint) / 1e6 as elevation,
        avg((if(cos_zenith > 0, 1098 * cos_zenith * exp(-0.059 / cos_zenith), 0) * 1e6)::bigint)
        / 1e6 as clear_sky_radiation
    from heights
    where cos_zenith is not null
    group by _region, target_at
) as $alias on $alias._region = asked._region and $alias.target_at = asked.target_at
