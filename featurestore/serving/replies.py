"""The shapes of the server's requests and replies, for validation and for its OpenAPI document."""

from datetime import date, datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

MOST_SERIES = 5000
AT = "A time in ISO 8601; without an offset, on the project's clock. By default, now."


class Wanted(BaseModel):
    model_config = ConfigDict(extra="forbid")

    series: list[str] = Field(min_length=1, max_length=MOST_SERIES)
    at: str | None = Field(None, description=AT)


class Features(BaseModel):
    """Also a number or null for each state feature, and each measure's age in hours."""

    model_config = ConfigDict(extra="allow")

    series: str
    issued_at: datetime


class Forecast(BaseModel):
    """A target interval. Quantiles, such as q10, follow where the model has them."""

    model_config = ConfigDict(extra="allow")

    task: str
    series: str
    model: str
    issued_at: datetime
    target_at: datetime
    local_time: str
    local_date: date
    unit: str
    forecast: float | None
    model_forecast: float | None
    override: str | None
    fallback: str | None
    run_id: int
    build_id: int


class Entry(BaseModel):
    model_config = ConfigDict(extra="allow")

    name: str
    kind: str
    group: str
    unit: str
    description: str


class Series(BaseModel):
    series: str
    region: str
    timezone: str
    unit: str
    first_at: datetime | None
    last_at: datetime | None


class Scores(BaseModel):
    """`scores` is by series and model, `days` by local day and model, `overrides` by series and note."""

    task: str
    unit: str
    first: date
    last: date
    notes: list[str]
    scores: list[dict[str, Any]]
    days: list[dict[str, Any]]
    overrides: list[dict[str, Any]]


class Health(BaseModel):
    status: Literal["ok", "stale", "alarm", "unreadable", "checking"]
    serious: int | None
    warnings: int | None
    checked_at: datetime | None
    build_id: int
    built_at: datetime
    series: int
    held_back: int


class Refusal(BaseModel):
    detail: str


REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": Refusal, "description": description}
    for status, description in {
        400: "The body cannot be read.",
        401: "The token is missing or wrong.",
        403: "The server has no token, and was not addressed as localhost.",
        404: "There is no such series, feature or forecast.",
        411: "The body has no stated length.",
        413: "The request is too large.",
        422: "A parameter is wrong or unknown.",
        503: "The warehouse cannot be read.",
    }.items()
}
