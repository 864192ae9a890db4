"""`POST /identify` and `GET /health`, with the guards that a server of personal data needs."""

import asyncio
import ipaddress
import os
import secrets
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from importlib import metadata
from typing import Annotated, Any

import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from joblib import cpu_count
from pydantic import BaseModel
from threadpoolctl import threadpool_limits

from widtune.api.session import opened
from widtune.data_prep.errors import WidtuneError
from widtune.recognition.answers import TOP, answer_file
from widtune.serving.follower import Follower
from widtune.tracking.workspace import PathLike

TOKEN_VARIABLE = "WIDTUNE_TOKEN"
IMAGE_BODY = {
    "requestBody": {
        "required": True,
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}


class Candidate(BaseModel):
    writer: str
    probability: float


class PageAnswer(BaseModel):
    """As `widtune identify --json` gives it. A page that cannot be judged has only an `error`."""

    image: int
    model: str
    page: int | None = None
    writer: str | None = None
    reason: str | None = None
    candidates: list[Candidate] | None = None
    threshold: float | None = None
    calibrated: bool | None = None
    synthetic: bool | None = None
    error: str | None = None


def create_app(follower: Follower, *, token: str | None, hosts: Sequence[str], megabytes: float) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with follower.following():
            yield

    # The interactive docs pages would load scripts from another host.
    app = FastAPI(
        title="widtune", version=metadata.version("widtune"), docs_url=None, redoc_url=None, lifespan=lifespan
    )
    cores = asyncio.Semaphore(cpu_count())

    @app.middleware("http")
    async def check_host(request: Request, call_next: Any) -> Response:
        """A web page can point a name of its own at this machine, but it cannot make that name one of ours."""
        name = request.url.hostname or ""
        if name not in ("localhost", *map(str.lower, hosts)) and _address(name) is None:
            return JSONResponse({"detail": "This Host is not allowed. Add it with --allow-host."}, 400)
        return await call_next(request)

    def authorised(
        given: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
    ) -> None:
        if token and not (given and secrets.compare_digest(given.credentials.encode(), token.encode())):
            raise HTTPException(401, "Send the header Authorization: Bearer TOKEN.", {"WWW-Authenticate": "Bearer"})

    @app.get("/health")
    async def health() -> dict[str, str]:
        """`stale` means that the registry could not be followed, and the last good model is answering."""
        return {"status": "stale" if follower.problem else "ok", "model": str(follower.current)}

    @app.post(
        "/identify", dependencies=[Depends(authorised)], openapi_extra=IMAGE_BODY, response_model_exclude_unset=True
    )
    async def identify(
        request: Request,
        top: Annotated[int, Query(ge=1)] = TOP,
        stranger_rate: Annotated[float | None, Query(gt=0, le=1)] = None,
    ) -> list[PageAnswer]:
        """The body is the image file itself. The answer has an item for each of its pages."""
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > megabytes * 1e6:
                raise HTTPException(413, f"The upload is larger than {megabytes:g} MB.")
        async with cores:
            model = follower.current
            answers = await run_in_threadpool(answer_file, model.identifier, 0, bytes(body), top, stranger_rate)
        if all("error" in answer for answer in answers):
            raise HTTPException(422, answers[0].get("error"))
        return [PageAnswer.model_validate({"model": str(model), **answer}) for answer in answers]

    return app


def serve(
    *,
    model: str | None = None,
    host: str = "127.0.0.1",
    port: int = 8000,
    allow_hosts: Sequence[str] = (),
    megabytes: float = 50,
    on_ready: Callable[[str], object] = print,
    workspace: PathLike | None = None,
) -> None:
    """Answer over HTTP until interrupted. Beyond loopback, `WIDTUNE_TOKEN` must hold a secret for clients to send."""
    token, address = os.environ.get(TOKEN_VARIABLE), _address(host)
    if not token and not (address.is_loopback if address else host == "localhost"):
        raise WidtuneError(f"Serving on {host} needs a token. Put a long secret in {TOKEN_VARIABLE}.")
    with opened(workspace) as session:
        app = create_app(Follower(session, model), token=token, hosts=[host, *allow_hosts], megabytes=megabytes)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise WidtuneError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error
    on_ready(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
    with listener, threadpool_limits(1, "blas"):
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
