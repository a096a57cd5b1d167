"""`fs get`: the state features of some series."""

from datetime import UTC, datetime

import click

from featurestore.cli import completion, options, output, tables

_SIDE_BY_SIDE = 6


@click.command(epilog='Example: fs get pjme --at "2018-07-01 10:00"')
@click.argument("series", nargs=-1, required=True, shell_complete=completion.series)
@options.at("As known at this time, in place of now.")
@options.as_json
def get(series: tuple[str, ...], at: str | None, as_json: bool) -> None:
    """Print the state features of some series.

    With --json, one series gives an object and several give a list.
    """
    # Given a time, the store reads these series alone, and does not load the state of all.
    rows = options.project_store().get(series, datetime.now(UTC) if at is None else at)
    if as_json:
        output.print_json(rows if len(rows) > 1 else rows[0])
    elif len(rows) > _SIDE_BY_SIDE:
        tables.print_table(list(rows[0]), [list(row.values()) for row in rows], digits=6)
    else:
        lines = [[name, *(row[name] for row in rows)] for name in rows[0] if name != "series"]
        tables.print_table(["feature", *series], lines, digits=6)
