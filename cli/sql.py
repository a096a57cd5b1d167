"""`fs sql`: a read-only query."""

from itertools import islice

import click

from featurestore.cli import exports, options, output, tables

_ROWS_SHOWN = 1000


@click.command(epilog='Example: fs sql "select series, max(load) from readings group by all"')
@click.argument("query")
@options.as_json
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
def sql(query: str, as_json: bool, as_csv: bool) -> None:
    """Run a read-only query on the warehouse and its runs."""
    from featurestore.storage.queries import answer

    if as_json and as_csv:
        raise click.UsageError("Choose one of --json and --csv.")
    with answer(options.project_store().file, query) as result:
        columns = result.columns
        if as_json:
            output.print_json([dict(zip(columns, row, strict=True)) for row in result.fetchall()])
        elif as_csv:
            exports.print_csv(columns, result.iter_rows())
        else:
            rows = list(islice(result.iter_rows(), _ROWS_SHOWN + 1))
            tables.print_table(columns, rows[:_ROWS_SHOWN])
            if len(rows) > _ROWS_SHOWN:
                output.print_notes([f"These are the first {_ROWS_SHOWN:,} rows. --csv gives all."])
