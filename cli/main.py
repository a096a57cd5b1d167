"""The `fs` command group, and the one place where errors become messages and exit codes."""

import atexit
import errno
import gc
import importlib
import os
import sys
from pathlib import Path
from typing import Any

import click

from featurestore.cli.interrupts import INTERRUPTED, interrupted, interruptible
from featurestore.cli.output import say
from featurestore.errors import UserError

# Each is the function of that name in the module of that name. Modules import the library
# inside their function, so that `fs --help` loads none of it.
COMMANDS = [
    "demo",
    "init",
    "build",
    "check",
    "audit",
    "train",
    "forecast",
    "outlook",
    "score",
    "runs",
    "explain",
    "report",
    "dataset",
    "get",
    "sql",
    "list",
    "describe",
    "serve",
    "stations",
]


# The libraries read these when they are imported, so only a program can set them.
_TUNING = {
    "OPENBLAS_NUM_THREADS": "1",  # Models use one each, and idle ones spin.
    # Polars keeps freed memory for the next batch, which saves the system clearing it again.
    "_RJEM_MALLOC_CONF": "dirty_decay_ms:3000,muzzy_decay_ms:0,oversize_threshold:0,narenas:1",
    # After Ctrl-C, a helper process frees what workers held, and need not say so.
    "PYTHONWARNINGS": "ignore:resource_tracker:UserWarning",
}
_DISK_REFUSALS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS}
_PIPE_CLOSED = 141  # As shells report the signal.


class Commands(click.Group):
    """The group of subcommands. It imports only the one that runs."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"featurestore.cli.{cmd_name}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def main(self, *args: Any, **kwargs: Any) -> Any:
        with interruptible():
            return super().main(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # The reader has had enough, as `head` does.
            _drop_output()
            ctx.exit(_PIPE_CLOSED)
        except OSError as error:  # Such as stdout, sent to a file on a full disk.
            if error.errno not in _DISK_REFUSALS:
                raise
            _drop_output()
            place = error.filename or "The output"
            say(f"Error: {place} cannot be written: {error.strerror}.", err=True)
            ctx.exit(2)
        except (UserError, KeyboardInterrupt, click.Abort) as error:
            if not isinstance(error, UserError) or interrupted.is_set():
                ctx.exit(INTERRUPTED)
            say(f"Error: {error}", err=True)
            ctx.exit(2)


def _drop_output() -> None:
    """Or Python would try to flush stdout once more as it ends, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@click.group(
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Example: fs -C my-project build",
)
@click.option(
    "-C",
    "folder",
    type=click.Path(path_type=Path),
    default=".",
    metavar="DIR",
    help="The project's folder, if it is not this one.",
)
@click.version_option(package_name="featurestore")
@click.pass_context
def main(ctx: click.Context, folder: Path) -> None:
    """A feature store for electricity-load forecasting that cannot leak the future.

    Start with `fs demo`, or with `fs init FILE` on a file of your own.
    """
    ctx.obj = folder
    # Collecting garbage during imports, or at exit, takes time and frees next to nothing.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    for name, setting in _TUNING.items():
        os.environ.setdefault(name, setting)
