"""The HTTP interface. It only reads, and takes no SQL."""

from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import msgspec
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from featurestore.errors import UnreadableError, UserError, suggest
from featurestore.serving import descriptions, replies
from featurestore.serving.forecasts import newest_forecasts, scores
from featurestore.serving.guard import MOST_BYTES, Guard
from featurestore.serving.health import Checkup, Metrics, Monitor, health
from featurestore.serving.snapshots import Reader, Row, Snapshot, UnknownName

At = Annotated[str | None, Query(description=replies.AT)]
Names = Annotated[list[str], Query(min_length=1, max_length=replies.MOST_SERIES)]
SomeNames = Annotated[list[str] | None, Query(max_length=replies.MOST_SERIES)]
First = Annotated[str | None, Query(alias="from", description="The first local day.")]
Last = Annotated[str | None, Query(alias="to", description="The last local day.")]
_SERIES_AT_ONCE = 50  # More are put together on a thread, so that other requests need not wait.
_UNREADABLE = "The warehouse cannot be read."  # The cause would tell of the server's files.


class Follower:
    """The newest build. The request that notices one loads it; others meanwhile get the last."""

    def __init__(self, file: Path) -> None:
        self._reader, self._is_loading = Reader(file), False
        self._monitor = Monitor()
        self._snapshot = self._load()

    async def snapshot(self) -> Snapshot:
        if not self._is_loading and self._reader.has_replaced(self._snapshot):
            self._is_loading = True
            try:
                await run_in_threadpool(self._follow)
            except UserError:
                raise HTTPException(503, _UNREADABLE) from None
            finally:
                self._is_loading = False
        return self._snapshot

    async def checkup(self) -> tuple[Snapshot, Checkup | None]:
        """The last build that could be read, and how the warehouse is now. It never refuses."""
        try:
            snapshot = await self.snapshot()
        except HTTPException:
            return self._snapshot, Checkup(datetime.now(UTC), None)
        return snapshot, await self._monitor.checkup(snapshot)

    def _follow(self) -> None:
        self._snapshot = self._load()  # The old one is closed here, off the event loop.

    def _load(self) -> Snapshot:
        snapshot = self._reader.newest()
        snapshot.rows([])
        return snapshot


def create_app(file: Path, token: str | None = None, routers: Sequence[APIRouter] = ()) -> FastAPI:
    """The application for a `store.duckdb`. With a token, requests must bear it.

    `routers` add the pages for people, with a /docs of their own.
    """
    app = FastAPI(
        title="featurestore",
        version=version("featurestore"),
        description=f"Point-in-time features, read-only. A request may hold {MOST_BYTES:,} bytes "
        f"and name {replies.MOST_SERIES:,} series. The header X-Build-Id names the build that answered.",
        responses=replies.REFUSALS,
        docs_url=None if routers else "/docs",
        redoc_url=None,
        dependencies=[Depends(_check_parameters)],
    )
    app.add_middleware(Guard, token=token)
    for error in (UserError, RequestValidationError):
        app.add_exception_handler(error, _refusal)
    follower = Follower(file)

    async def rows(series: list[str], at: str | None) -> tuple[list[Row], Snapshot]:
        snapshot = await follower.snapshot()
        if at is None and len(series) <= _SERIES_AT_ONCE:
            return snapshot.rows(series), snapshot
        return await run_in_threadpool(snapshot.rows, series, at), snapshot

    @app.get("/features/{series:path}", response_model=replies.Features)
    async def features_of_one(series: str, at: At = None) -> Response:
        """A series' state features, as known now or at a time."""
        found, snapshot = await rows([series], at)
        return _reply(found[0], snapshot)

    @app.get("/features", response_model=list[replies.Features])
    async def features_of_several(series: Names, at: At = None) -> Response:
        """A row for each series, in the order asked."""
        return _reply(*await rows(series, at))

    @app.post("/features", response_model=list[replies.Features])
    async def features_of_many(wanted: replies.Wanted) -> Response:
        """The same, for more series than an address holds."""
        return _reply(*await rows(wanted.series, wanted.at))

    @app.get("/forecasts/{series:path}", response_model=list[replies.Forecast])
    async def forecasts_of_one(series: str, task: str | None = None, at: At = None) -> Response:
        """The series' newest issued forecast of each task, or the newest issued by a time."""
        return await forecasts([series], task, at)

    @app.get("/forecasts", response_model=list[replies.Forecast])
    async def forecasts(
        series: SomeNames = None, task: str | None = None, at: At = None
    ) -> Response:
        """The same for every series, or for those named."""
        snapshot = await follower.snapshot()
        found = await run_in_threadpool(newest_forecasts, snapshot, series or [], task, at)
        return _reply(found, snapshot)

    @app.get("/scores", response_model=replies.Scores)
    async def scorecard(
        task: str | None = None, first: First = None, last: Last = None
    ) -> Response:
        """The issued forecasts against the actuals since, beside the baselines."""
        snapshot = await follower.snapshot()
        return _reply(await run_in_threadpool(scores, snapshot, task, first, last), snapshot)

    @app.get("/catalog", response_model=list[replies.Entry])
    async def catalog() -> Response:
        """Every feature."""
        snapshot = await follower.snapshot()
        return _reply(descriptions.listing(snapshot), snapshot)

    @app.get("/catalog/{name}", response_model=replies.Entry)
    async def description(name: str) -> Response:
        """A feature's definition, inputs, freshness and share of nulls."""
        snapshot = await follower.snapshot()
        return _reply(await run_in_threadpool(descriptions.describe, snapshot, name), snapshot)

    @app.get("/series", response_model=list[replies.Series])
    async def series() -> Response:
        """Every series, with its region and span."""
        snapshot = await follower.snapshot()
        return _reply(await run_in_threadpool(descriptions.series_listing, snapshot), snapshot)

    @app.get("/health", response_model=replies.Health)
    async def status() -> Response:
        """The status and counts of `fs check`, and the build that is being served. Always 200."""
        snapshot, checkup = await follower.checkup()
        return _reply(health(snapshot, checkup), snapshot)

    @app.get("/metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        """The same and each finding, in Prometheus's text format."""
        text = await run_in_threadpool(Metrics(*await follower.checkup()).text)
        return Response(text, media_type=CONTENT_TYPE_LATEST)

    for router in routers:
        app.include_router(router)
    if token:
        bearer = {"token": {"type": "http", "scheme": "bearer"}}
        app.openapi()["components"]["securitySchemes"] = bearer
        app.openapi()["security"] = [{"token": []}]
    return app


async def _check_parameters(request: Request) -> None:
    """FastAPI ignores what it does not know, so a misspelt `at` would give the present state."""
    known = [parameter.alias for parameter in request.scope["route"].dependant.query_params]
    for name in request.query_params:
        if name not in known:
            raise UserError(f'This request has no parameter "{name}". {suggest(name, known)}')
        if name != "series" and len(request.query_params.getlist(name)) > 1:
            raise UserError(f'The parameter "{name}" is given more than once.')


def _reply(content: object, snapshot: Snapshot) -> Response:
    headers = {"X-Build-Id": str(snapshot.ledger.build_id)}
    return Response(msgspec.json.encode(content), headers=headers, media_type="application/json")


async def _refusal(_: Request, error: Exception) -> Response:
    status, detail = 422, str(error)
    if isinstance(error, UnknownName):
        status = 404
    elif isinstance(error, UnreadableError):
        status, detail = 503, _UNREADABLE
    elif isinstance(error, RequestValidationError):
        first = error.errors()[0]
        detail = f"{'.'.join(map(str, first['loc']))}: {first['msg']}."
    content = msgspec.json.encode({"detail": detail.encode(errors="replace").decode()})
    return Response(content, status, media_type="application/json")
