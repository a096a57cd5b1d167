"""`fs list`: the features or the series."""

import click

from featurestore.cli import options, output, tables


@click.command(epilog="Example: fs list --series")
@click.option("--series", is_flag=True, help="List the series in place of the features.")
@options.as_json
def list(series: bool, as_json: bool) -> None:
    """List the features, with their kind, unit and meaning."""
    from featurestore.serving.descriptions import listing, series_listing
    from featurestore.serving.snapshots import Snapshot

    snapshot = Snapshot(options.project_store().file)
    rows = series_listing(snapshot) if series else listing(snapshot)
    if as_json:
        output.print_json(rows)
    elif rows:
        tables.print_table([*rows[0]], [[*row.values()] for row in rows])
    output.print_notes(snapshot.ledger.held_back)
