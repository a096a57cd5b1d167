"""Runs the HTTP interface, on loopback unless there is a token."""

import os
import socket
from collections.abc import Callable, Sequence
from pathlib import Path

import uvicorn
from fastapi import APIRouter

from featurestore.errors import UserError
from featurestore.serving.app import create_app
from featurestore.serving.guard import MOST_BYTES, is_loopback

TOKEN_VARIABLE = "FEATURESTORE_TOKEN"
_SHORTEST_TOKEN = 16


def checked_token(host: str) -> str | None:
    """The token comes from the environment, since others can see a command's arguments."""
    token = os.environ.get(TOKEN_VARIABLE) or None
    make = f"Set {TOKEN_VARIABLE} to a secret, such as the output of `openssl rand -hex 16`."
    if token is None and not is_loopback(host):
        raise UserError(f'--host "{host}" opens the server to others, so it needs a token. {make}')
    if token is not None and len(token) < _SHORTEST_TOKEN:
        raise UserError(f"The token has fewer than {_SHORTEST_TOKEN} characters. {make}")
    return token


def serve(
    file: Path,
    host: str,
    port: int,
    on_listening: Callable[[str], None],
    routers: Sequence[APIRouter] = (),
) -> None:
    """Serves until it is interrupted. `on_listening` is given the address."""
    app, host = create_app(file, checked_token(host), routers), host.strip("[]")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise UserError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another --port or --host."
        ) from None
    # Connections inherit this. Without it, a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        app,
        http="h11",  # Unlike the alternative, it limits the size of a request's head.
        h11_max_incomplete_event_size=MOST_BYTES,
        ws="none",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=5,
    )
    with listener:
        on_listening(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        uvicorn.Server(config).run([listener])
