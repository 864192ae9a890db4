"""`POST /identify`, `/verify` and `/embed`, and `GET /health`, with the guards that a server of personal data needs."""

import asyncio
import ctypes
import ipaddress
import os
import platform
import secrets
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Annotated, Any

import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from widtune.api.session import opened
from widtune.data_prep.errors import WidtuneError
from widtune.recognition import verification
from widtune.recognition.answers import TOP, answer_file, embed_file
from widtune.recognition.reading import one_page
from widtune.recognition.threads import in_threads
from widtune.serving.follower import Follower
from widtune.serving.schemas import IMAGE_BODY, TWO_IMAGES, PageAnswer, PageEmbedding, PairAnswer
from widtune.tracking.workspace import PathLike

TOKEN_VARIABLE = "WIDTUNE_TOKEN"
API_VERSION = "0.1.0"


def create_app(follower: Follower, *, token: str | None, hosts: Sequence[str], megabytes: float) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with follower.following():
            yield

    # The interactive docs pages would load scripts from another host.
    app = FastAPI(title="widtune", version=API_VERSION, docs_url=None, redoc_url=None, lifespan=lifespan)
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

    async def body_of(request: Request) -> bytes:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > megabytes * 1e6:
                raise HTTPException(413, f"The upload is larger than {megabytes:g} MB.")
        return bytes(body)

    async def computed[Result](work: Callable[[], Result]) -> Result:
        try:
            async with cores:
                return await run_in_threadpool(work)
        except WidtuneError as error:
            raise HTTPException(422, str(error)) from error

    post = partial(app.post, dependencies=[Depends(authorised)], response_model_exclude_unset=True)

    @post("/identify", openapi_extra=IMAGE_BODY)
    async def identify(
        request: Request,
        top: Annotated[int, Query(ge=1)] = TOP,
        stranger_rate: Annotated[float | None, Query(gt=0, le=1)] = None,
        regions: bool = False,
    ) -> list[PageAnswer]:
        """The body is the image file itself. The answer has an item for each of its pages."""
        body, model = await body_of(request), follower.current
        if not model.identifier.writers:
            raise HTTPException(409, f"{model} knows no writer. Start the server with --known, or another --model.")
        answers = await computed(lambda: answer_file(model.identifier, 0, body, top, stranger_rate, regions))
        if all("error" in answer for answer in answers):
            raise HTTPException(422, answers[0].get("error"))
        return [PageAnswer.model_validate({"model": str(model), **answer}) for answer in answers]

    @post("/verify", openapi_extra=TWO_IMAGES)
    async def verify(request: Request) -> PairAnswer:
        """A form with the files `first` and `second`."""
        message, model = {"type": "http.request", "body": await body_of(request)}, follower.current
        async with Request(request.scope, lambda: asyncio.sleep(0, message)).form(max_files=2) as form:
            files = {name: await part.read() for name, part in form.items() if not isinstance(part, str)}
        if files.keys() != {"first", "second"}:
            raise HTTPException(422, "Send a multipart form with the two files first and second.")

        def weigh() -> PairAnswer:
            found = list(in_threads(lambda name: one_page(model.identifier, name, files[name])[1], ("first", "second")))
            weighed = verification.verify(model.identifier, found[0].query, found[1].query)
            hands = [one.found.hands for one in found]
            return PairAnswer.model_validate({"model": str(model), "hands": hands, **weighed})

        return await computed(weigh)

    @post("/embed", openapi_extra=IMAGE_BODY)
    async def embed(request: Request) -> list[PageEmbedding]:
        """The body is the image file itself. The product of two embeddings by one model is their hands' similarity."""
        body, model = await body_of(request), follower.current
        await computed(model.identifier.parts)
        vectors, refused = await computed(lambda: embed_file(model.identifier, 0, body))
        if not vectors:
            raise HTTPException(422, refused[0]["error"])
        pages = [
            {"page": page, "embedding": vector.astype(float).round(6).tolist()} for page, vector in vectors.items()
        ]
        return [PageEmbedding.model_validate({"model": str(model), **page}) for page in (*pages, *refused)]

    return app


def serve(
    *,
    model: str | None = None,
    known: PathLike | None = None,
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
    _keep_little_memory()
    with opened(workspace) as session:
        app = create_app(Follower(session, model, known), token=token, hosts=[host, *allow_hosts], megabytes=megabytes)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise WidtuneError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error
    on_ready(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
    with listener, threadpool_limits(1, "blas"):
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def _keep_little_memory() -> None:
    """glibc would hold on to the largest page's arrays, once a thread. Other C libraries give them back unasked."""
    if platform.libc_ver()[0] == "glibc":
        mmap_threshold, arena_max = -3, -8
        ctypes.CDLL(None).mallopt(mmap_threshold, 1_000_000)
        ctypes.CDLL(None).mallopt(arena_max, 1)


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
