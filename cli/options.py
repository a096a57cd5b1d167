"""Options that several commands share, and the Store that they set up."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from featurestore.cli import completion

if TYPE_CHECKING:
    from featurestore.store import Store

Command = TypeVar("Command", bound=Callable[..., Any])

FILE = click.Path(dir_okay=False, path_type=Path)

task = click.argument("task", required=False, shell_complete=completion.tasks)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
weather = click.option(
    "--weather",
    type=click.Choice(["past", "forecast", "perfect"], case_sensitive=False),
    help="The targets' weather: observations known at the issue, then forecast runs too, or "
    "what was later observed.",
)


def at(about: str) -> Callable[[Command], Command]:
    return click.option("--at", metavar="TIME", help=about)


def run(about: str) -> Callable[[Command], Command]:
    return click.option("--run", type=int, metavar="N", help=about, shell_complete=completion.runs)


def saved_model(about: str) -> Callable[[Command], Command]:
    return click.option(
        "--model", metavar="MODEL", help=about, shell_complete=completion.saved_models
    )


def series(about: str) -> Callable[[Command], Command]:
    return click.option(
        "--series", multiple=True, metavar="NAME", help=about, shell_complete=completion.series
    )


def output(about: str, required: bool = False) -> Callable[[Command], Command]:
    return click.option("-o", "--output", "path", type=FILE, required=required, help=about)


def days(command: Command) -> Command:
    first = click.option("--from", "first", metavar="DAY", help="Only from this local day on.")
    last = click.option("--to", "last", metavar="DAY", help="Only up to and including this day.")
    return first(last(command))


def periods(command: Command) -> Command:
    by = click.option(
        "--by",
        type=click.Choice(["day", "month", "year"], case_sensitive=False),
        help="Give each local period's energy and peak, in place of the intervals.",
    )
    above = click.option(
        "--above",
        metavar="LOAD|record",
        help="Add the chance that the peak exceeds this load, or the month's highest so far.",
    )
    return by(above(command))


def project_store() -> Store:
    from featurestore.store import Store

    context = click.get_current_context()
    return Store(context.obj, **context.meta.get("resources", {}))


def _resource(name: str, **settings: Any) -> Callable[[Command], Command]:
    """An option that `project_store` passes on to the Store."""

    def keep(context: click.Context, _: click.Parameter, value: object) -> None:
        context.meta.setdefault("resources", {})[name] = value
        if name == "threads" and value:  # Polars reads this once, when it is imported.
            os.environ["POLARS_MAX_THREADS"] = str(value)

    variable = f"FEATURESTORE_{name.upper()}"
    return click.option(f"--{name}", envvar=variable, expose_value=False, callback=keep, **settings)


def limits(command: Command) -> Command:
    threads = {"type": click.IntRange(1), "metavar": "N", "help": "Use this many cores, not all."}
    memory = {"metavar": "SIZE", "help": "Size the work to fit in this much, like 4GB."}
    return _resource("threads", **threads)(_resource("memory", **memory)(command))


def cluster(command: Command) -> Command:
    about = "Compute on this Dask scheduler's workers; `local` starts some."
    return _resource("cluster", metavar="ADDRESS", help=about)(command)
