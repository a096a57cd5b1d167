"""`fs stations`."""

from dataclasses import asdict, astuple, fields

import click

from featurestore.cli import options, output, tables
from featurestore.errors import UserError


# Unknown options are let through because a southern latitude starts with a minus sign.
@click.command(
    epilog="Example: fs stations 39.95,-75.17", context_settings={"ignore_unknown_options": True}
)
@click.argument("place", metavar="LAT,LON", required=False)
@click.option("--near", metavar="LAT,LON", help="The place, written as for `fs init`.")
@click.option(
    "--radius",
    type=click.FloatRange(1, 20_000),
    default=100,
    metavar="KM",
    help="How far to look.",
    show_default=True,
)
@click.option(
    "--limit",
    type=click.IntRange(1, 500),
    default=10,
    metavar="N",
    help="How many to list.",
    show_default=True,
)
@options.as_json
def stations(place: str | None, near: str | None, radius: float, limit: int, as_json: bool) -> None:
    """List Meteostat's weather stations near a place.

    Coverage is the share of the last five years for which a station has hourly temperatures.
    Stations that have stopped reporting are offered only after those that have not.
    """
    if bool(place) == bool(near):
        raise click.UsageError("Give one place, like `fs stations 39.95,-75.17`.")
    from featurestore.project.services import parse_point
    from featurestore.sources.services.stations import (
        Station,
        best_stations,
        doubt_about,
        stations_near,
    )

    try:
        point = parse_point(place or near or "")
    except ValueError as error:
        raise UserError(f"{error}.") from None
    found = stations_near(point, radius)
    if as_json:
        output.print_json([asdict(station) for station in found[:limit]])
        return
    tables.print_table([f.name for f in fields(Station)], [astuple(s) for s in found[:limit]])
    if best := best_stations(found):
        ids = ", ".join(f'"{station.id}"' for station in best)
        doubt = doubt_about(best)
        opening = f"{doubt}\nTo use them" if doubt else "To use the best of them"
        click.echo(f"\n{opening}:\n\n[weather.meteostat]\nmeteostat = [{ids}]", err=True)
        location = f"location = [{point[0]:g}, {point[1]:g}]"
        click.echo(f"\nFor the sun's position, add above the first table:\n\n{location}", err=True)
