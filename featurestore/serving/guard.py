"""What a request must pass before it reaches a route: who asks, and how much."""

import hmac
import ipaddress
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

MOST_BYTES = 256 * 1024
# "/" is an empty frame, which asks for the token before it fetches any data.
_OPEN_PATHS = ("/", "/pages/plotly.js", "/health", "/docs", "/openapi.json")


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class Guard:
    """ASGI middleware that refuses strangers, and requests that are too large."""

    app: ASGIApp
    token: str | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self.app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = Headers(scope=scope)
        if self.token is None:
            # A web page can point a name of its own at this address, but cannot forge the header.
            host = headers.get("host", "localhost")
            if not is_loopback(host if host.endswith("]") else host.rsplit(":", 1)[0]):
                return _refuse(403, "Without a token, this server answers only as localhost.")
        elif scope["path"] not in _OPEN_PATHS:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            matches = hmac.compare_digest(given.encode("latin-1"), self.token.encode())
            if scheme.lower() != "bearer" or not matches:
                return _refuse(401, "Send the header `Authorization: Bearer TOKEN`.")
        if "transfer-encoding" in headers:
            return _refuse(411, "Send the body whole, with a Content-Length.")
        if int(headers.get("content-length", 0)) + len(scope["query_string"]) > MOST_BYTES:
            return _refuse(413, f"The limit is {MOST_BYTES:,} bytes. Ask for fewer series at once.")
        return None


def _refuse(status: int, detail: str) -> JSONResponse:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return JSONResponse({"detail": detail}, status, headers)
