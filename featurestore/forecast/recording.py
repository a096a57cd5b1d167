"""`fs forecast`: makes the forecast of record, stores it, writes its outputs, and runs its shadows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import polars as pl

from featurestore.errors import UserError, WriteError
from featurestore.forecast.issuing import Desk, Issued, Request, make_forecast
from featurestore.forecast.outputs import write_output
from featurestore.forecast.remarks import unbuilt_overrides
from featurestore.runs.promotions import Choice, serving


def issue(desk: Desk, choice: Choice, request: Request) -> Issued:
    """The chosen model's forecast. What fails after it is made is a warning, not an error."""
    is_kept = request.store and not request.warmer_by
    if request.issue and not is_kept:
        raise UserError(
            "--issue stores a forecast, which --no-store and a what-if do not. Use one."
        )
    issued = make_forecast(desk, choice, request)
    if request.at is None:
        issued.warnings += unbuilt_overrides(desk.db, desk.project, desk.folder)
    if not is_kept:
        return issued
    champion = serving(desk.results, issued.task, None, None)
    issued.role = "issued" if request.issue or choice.key == champion.key else "shadow"
    with _warning(issued, "This forecast is not stored."):
        _store(desk, issued)
    if issued.role == "shadow":
        issued.notes.append(
            f"Run {champion.run.run_id}'s {champion.model} serves, so this forecast is a shadow: it is "
            "scored, but not served or written to outputs. To issue it, add --issue."
        )
        return issued
    _write_outputs(desk, issued)
    for key in desk.results.shadows(issued.task):
        if key != choice.key:
            issued.notes.append(_shadow(desk, issued.task, key, replace(request, periods=None)))
    return issued


def _store(desk: Desk, issued: Issued) -> None:
    rows = issued.record.drop("local_time", "hour_ending").with_columns(role=pl.lit(issued.role))
    issued.forecast_id = desk.results.add_forecast(rows, issued.days)


def _write_outputs(desk: Desk, issued: Issued) -> None:
    """They are written even if the forecast could not be stored: the bid is due all the same."""
    outputs = desk.project.outputs_of(issued.task)
    attempts = [write_output(output, issued.record, desk.folder) for output in outputs]
    for attempt in attempts:
        if attempt.error:
            issued.warnings.append(
                f"[output.{attempt.output}] is not written, so any {attempt.path} is an older one. "
                f"{attempt.error}"
            )
        else:
            issued.written[attempt.output] = attempt.path
    if attempts and issued.forecast_id:
        about = {"forecast_id": issued.forecast_id, "task": issued.task}
        with _warning(issued, "What became of the outputs is not stored."):
            desk.results.add_outputs([about | vars(attempt) for attempt in attempts])


def _shadow(desk: Desk, task: str, key: tuple[int, str], request: Request) -> str:
    """Makes and stores a shadow's forecast, and says how that went. It never spoils the issued one."""
    name = f"The shadow, run {key[0]}'s {key[1]},"
    try:
        shadow = make_forecast(desk, serving(desk.results, task, *key), request)
        shadow.role = "shadow"
        _store(desk, shadow)
    except UserError as error:
        return f"{name} has no forecast. {error} `fs runs retire {key[0]}` stops it."
    return f"{name} is stored as forecast {shadow.forecast_id}."


@contextmanager
def _warning(issued: Issued, consequence: str) -> Iterator[None]:
    try:
        yield
    except WriteError as error:
        issued.warnings.append(f"{consequence} {error}")
