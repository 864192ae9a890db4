"""What the server takes and gives, for its OpenAPI description."""

from typing import Any

from pydantic import BaseModel, Field

_FILE = {"type": "string", "format": "binary"}


def _body(kind: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": {kind: {"schema": schema}}}}


IMAGE_BODY = _body("application/octet-stream", _FILE)
TWO_IMAGES = _body(
    "multipart/form-data",
    {"type": "object", "required": ["first", "second"], "properties": {"first": _FILE, "second": _FILE}},
)


class Candidate(BaseModel):
    writer: str
    probability: float


class Answer(BaseModel):
    writer: str | None = None
    reason: str | None = None
    candidates: list[Candidate] | None = None
    threshold: float | None = None
    calibrated: bool | None = None
    synthetic: bool | None = None


class Region(Answer):
    polygon: list[list[int]]
    hand: int


class PageAnswer(Answer):
    """As `widtune identify --json` gives it. A page that cannot be judged has only an `error`."""

    image: int
    model: str
    page: int | None = None
    hands: int | None = None
    note: str | None = None
    size: list[int] | None = None
    regions: list[Region] | None = None
    error: str | None = None


class PairAnswer(BaseModel):
    """As `widtune verify --json` gives it, with the number of `hands` on each page."""

    model: str
    likeness: float
    likelihood_ratio: float | None
    bounds: list[float] | None = None
    bounded: bool | None = None
    is_copy: bool | None = Field(None, alias="copy")
    hands: list[int]
    sentence: str


class PageEmbedding(BaseModel):
    model: str
    page: int | None = None
    embedding: list[float] | None = None
    error: str | None = None
