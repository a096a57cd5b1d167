"""`fs describe`: one feature in detail."""

import click

from featurestore.cli import completion, options, output, tables


@click.command(epilog="Example: fs describe load_mean_24h")
@click.argument("name", shell_complete=completion.features)
@options.as_json
def describe(name: str, as_json: bool) -> None:
    """Show a feature's definition, inputs, freshness and nulls."""
    about = options.project_store().describe(name)
    if as_json:
        output.print_json(about)
        return
    share = "" if about["null_share"] is None else f"{about['null_share']:.1%} of "
    facts = {
        "description": about["description"],
        "kind": about["kind"],
        "unit": about["unit"],
        "inputs": ", ".join(about["inputs"]),
        "sources": ", ".join(about.get("sources", [])),
        "last known at": about["available_at"],
        "describes up to": about["valid_at"],
        "nulls": share + about["null_share_of"],
        "definition": about.get("file", about["definition"]),
    }
    tables.print_table(["feature", name], [fact for fact in facts.items() if fact[1]])
    if "file" in about:
        click.echo(f"\n{about['definition'].rstrip()}")
