"""Options that several commands share."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])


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
