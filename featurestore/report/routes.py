"""The pages over HTTP. The frame holds no data, and asks for each panel as any client would."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse

from featurestore.checks.quality.findings import Review
from featurestore.checks.quality.operation import last_look, operation
from featurestore.checks.quality.review import review_data
from featurestore.compute.resources import Resources
from featurestore.errors import suggest
from featurestore.raw.ledger import read_ledger
from featurestore.report.page import render
from featurestore.report.panels import PANELS, frame_html
from featurestore.report.view import Subject, View, task_to_show
from featurestore.runs.saved import read_run
from featurestore.serving.snapshots import UnknownName, identity
from featurestore.storage.database import Connection, open_store, within
from featurestore.storage.results import RESULTS, Results, attach_results

_PANELS_KEPT = 200
_SECONDS_KEPT = 300  # Time alone changes some panels: a feed goes stale, or an issue is missed.
_NO_FRAMING = {"Content-Security-Policy": "frame-ancestors 'none'"}


@dataclass(frozen=True)
class Asked:
    """A request for a panel."""

    name: str
    task: str | None
    run: int | None
    series: str
    lead: int | None


class Site:
    """Makes a warehouse's panels, and keeps them until a build, a run or a forecast outdates them."""

    def __init__(self, file: Path, resources: Resources) -> None:
        self._file, self._resources = file, resources
        self._results = Results(file.with_name(RESULTS.file_name))
        self._panel = lru_cache(_PANELS_KEPT)(self._make_panel)
        self._review = lru_cache(1)(self._make_review)
        self._data_review = lru_cache(1)(self._make_data_review)

    def panel(self, asked: Asked) -> str:
        is_lasting = PANELS[asked.name].work == "fit" and asked.run is not None
        return self._panel(asked, identity(self._file) if is_lasting else self._state())

    def _state(self) -> object:
        return identity(self._file), identity(self._results.path), time.time() // _SECONDS_KEPT

    def _make_panel(self, asked: Asked, _state: object) -> str:
        with self._opened() as db:
            project = read_ledger(db).project
            task, run = task_to_show(project, asked.task), None
            if task and (asked.run is not None or self._results.run(task.key, None)):
                run = read_run(self._results, task.key, asked.run)
            subject = Subject(db, project, task, run, lambda: self._review(self._state()))
            panel = PANELS[asked.name]
            if "series" in panel.varies and asked.series not in subject.zones:
                nearest = suggest(asked.series, subject.zones)
                raise UnknownName(f'There is no series "{asked.series}". {nearest}')
            return panel.html(View(subject, asked.series, asked.lead))

    def _make_review(self, _state: object) -> Review:
        """The data's checks are the slow ones, and are made again only after a build has looked."""
        with self._opened() as db:
            data = self._data_review((identity(self._file), last_look(self._file, read_ledger(db))))
            return Review(data.series, [*operation(db, self._file), *data.findings])

    def _make_data_review(self, _state: object) -> Review:
        with self._opened() as db:
            return review_data(db, self._file)

    @contextmanager
    def _opened(self) -> Iterator[Connection]:
        with within(self._resources), open_store(self._file) as db:
            attach_results(db, self._results.path)
            db.execute("set enable_external_access = false")
            yield db


def pages(file: Path, resources: Resources) -> APIRouter:
    """The routes of the pages on a `store.duckdb`, and of the HTTP interface's own reference."""
    router, site = APIRouter(include_in_schema=False), Site(file, resources)
    # Slow work of a kind waits its turn here, where it holds none of the server's threads.
    turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    @router.get("/")
    def frame() -> Response:
        return HTMLResponse(frame_html(), headers=_NO_FRAMING)

    @router.get("/pages/plotly.js")
    def plotly() -> Response:
        headers = {"Cache-Control": "max-age=86400"}
        return Response(_plotly(), media_type="text/javascript", headers=headers)

    @router.get("/pages/panel")
    async def panel(
        request: Request,
        name: str,
        task: str | None = None,
        run: Annotated[int | None, Query(ge=1, lt=2**31)] = None,
        series: str = "",
        lead: int | None = None,
    ) -> Response:
        if name not in PANELS:
            raise UnknownName(f'There is no panel "{name}". {suggest(name, PANELS)}')
        work = PANELS[name].work
        async with turns[name if work == "quick" else work]:
            if await request.is_disconnected():  # The reader has moved on.
                return Response(status_code=204)
            html = await run_in_threadpool(site.panel, Asked(name, task, run, series, lead))
        return HTMLResponse(html, headers={"Cache-Control": "no-store"})

    @router.get("/docs")
    def reference(request: Request) -> Response:
        return HTMLResponse(render("docs", api=request.app.openapi()), headers=_NO_FRAMING)

    return router


@cache
def _plotly() -> bytes:
    from plotly.offline import get_plotlyjs

    return str(get_plotlyjs()).encode()
