"""`fs init`."""

import sys
import tomllib
from collections.abc import Callable
from pathlib import Path

import click

from featurestore.cli import options, output
from featurestore.errors import UserError


@click.command(epilog="Example: fs init load.csv --timezone Europe/Paris --delay 1h")
@click.argument("files", nargs=-1, metavar="FILE...")
@click.option("--database", metavar="URL", help="Read from a database, like '${SCADA_URL}'.")
@click.option("--select", metavar="SQL", help="The query that gives the database's rows.")
@click.option("--timezone", metavar="ZONE", help="The load's time zone, like Europe/Paris.")
@click.option("--delay", metavar="SPAN", help="How long until a value is published, like 1h.")
@click.option("--value", multiple=True, metavar="COLUMN", help="The load; repeat for more series.")
@click.option("--series", metavar="COLUMN", help="The column that names each row's series.")
@click.option("--stamps", type=click.Choice(["start", "end"]), help="What a load's stamp marks.")
@click.option("--interval", metavar="SPAN", help="The warehouse's step, from 5min to 1d.")
@click.option("--unit", metavar="UNIT", help="Of load: W to GW, Wh to GWh, or like '10 MW'.")
@click.option("--cumulative", type=click.Choice(["yes", "no"]), help="Is load a running total?")
@click.option("--registers", multiple=True, metavar="COLUMN", help="Tariffs to add up, or yes.")
@click.option("--where", multiple=True, metavar="COLUMN=VALUE", help="Read only such rows.")
@click.option("--status", metavar="COLUMN", help="The column that calls some rows invalid.")
@click.option("--missing", multiple=True, metavar="TEXT", help="A marker for no value, like mq.")
@click.option("--time", multiple=True, metavar="COLUMN", help="The time; repeat for its parts.")
@click.option("--time-format", metavar="FORMAT", help="day-first, month-first, or like %d/%m/%Y.")
@click.option("--dst", type=click.Choice(["padded"]), help="Every day has the same number of rows.")
@click.option("--load-timezone", metavar="ZONE", help="The load files' clock, if it is another.")
@click.option("--weather-timezone", metavar="ZONE", help="The weather files' clock, likewise.")
@click.option("--temperature", multiple=True, metavar="COLUMN", help="The air temperature.")
@click.option("--temperature-unit", metavar="UNIT", help="C, F or K, or like '0.1 C'.")
@click.option("--station", metavar="COLUMN", help="The column that names each row's station.")
@click.option("--issued-at", metavar="COLUMN", help="When a forecast was issued, or none.")
@click.option("--available-at", metavar="COLUMN", help="When each value was published.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark.")
@click.option("--sheet", metavar="NAME", help="The worksheet, by name or number.")
@click.option("--encoding", metavar="NAME", help="Of text that is not Unicode, like cp1252.")
@click.option("--holidays", metavar="COUNTRY", help="Whose holidays, like US or DE-BY.")
@click.option("--near", metavar="LAT,LON", help="Download weather from the stations near here.")
@options.as_json
@click.pass_obj
def init(
    folder: Path, /, files: tuple[str, ...], as_json: bool, **given: str | tuple[str, ...] | None
) -> None:
    """Write a project file for some files, addresses or a database.

    What the files cannot tell is asked for in a terminal, or else named as missing. An option
    settles the key of its name; among several files, only for those that do not say.
    """
    from featurestore.onboarding.remote import draft_from_anywhere
    from featurestore.onboarding.writing import refuse_existing, write_project
    from featurestore.project import PROJECT_FILE

    refuse_existing(folder)
    settled = {key: v if isinstance(v, str) else list(v) for key, v in given.items() if v}
    draft = draft_from_anywhere(folder, files, settled, _ask if sys.stdin.isatty() else None)
    text = write_project(folder, draft)
    if as_json:
        written = {"path": folder / PROJECT_FILE, "project": tomllib.loads(text)}
        output.print_json(written | {"notes": draft.notes})
    else:
        click.echo(text)
    output.print_notes(draft.notes[:10])
    output.say(f"Wrote {PROJECT_FILE}. Check its settings, then run `fs build`.", err=True)


def _ask(question: str, check: Callable[[str], object]) -> str:
    def accept(answer: str) -> str:
        try:
            check(answer.strip())
        except (ValueError, UserError) as error:
            raise click.BadParameter(str(error)) from None
        return answer.strip()

    return str(click.prompt(question, value_proc=accept, err=True))
