"""`fs serve`: the HTTP server."""

from contextlib import suppress
from importlib.util import find_spec

import click

from featurestore.cli import options, output
from featurestore.errors import UserError


@click.command(epilog="Example: fs serve --port 8000")
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address. Any but loopback needs a token in FEATURESTORE_TOKEN.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
    help="The port; 0 takes a free one.",
)
def serve(host: str, port: int) -> None:
    """Serve the pages, features and forecasts over HTTP, read-only."""
    if not all(map(find_spec, ["fastapi", "prometheus_client", "uvicorn"])):
        raise UserError('`fs serve` needs an extra. Install it: pip install "featurestore[serve]".')
    from featurestore.report.routes import pages
    from featurestore.serving import server

    def announce(address: str) -> None:
        output.say(f"Serving at {address} with docs at /docs. Stop with Ctrl+C.", err=True)

    with suppress(KeyboardInterrupt):
        store = options.project_store()
        server.serve(store.file, host, port, announce, [pages(store.file, store.resources)])
