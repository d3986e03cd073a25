"""What `serve` and `watch --port` have in common: access, probes, metrics, the page and the API's docs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from fastapi import FastAPI, Request, Response, Security
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, ProcessCollector, generate_latest
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from foveate.serve.access import Access, Guard
from foveate.serve.pages import app_with_pages
from foveate.serve.refusal import Problem, Refusal
from foveate.version import __version__

Probe = Callable[[], str | None]  # what is wrong, if anything

_UNAVAILABLE: dict[int | str, dict[str, Any]] = {503: {"model": Problem}}


def new_app(access: Access, page: str, unhealthy: Probe, unready: Probe, metrics: CollectorRegistry) -> FastAPI:
    """Make an app with the routes that both servers have. `page` names the file in page/ to serve at the root."""
    app = app_with_pages(
        page,
        title="foveate",
        version=__version__,
        redirect_slashes=False,  # its redirects are absolute, and would lose a proxy's prefix
        responses={"4XX": {"model": Problem}},
    )
    refusals = Counter("foveate_refusals", "Requests refused for access or bad options", ["status"], registry=metrics)
    app.add_middleware(Guard, access=access, on_refusal=lambda status: refusals.labels(status).inc())
    app.add_middleware(_HeadAsGet)
    ProcessCollector(registry=metrics)

    @app.get("/healthz", summary="Whether it is alive, or needs a restart", responses=_UNAVAILABLE)
    async def healthz() -> dict[str, str]:
        return _probed(unhealthy())

    @app.get("/readyz", summary="Whether its models are loaded", responses=_UNAVAILABLE)
    async def readyz() -> dict[str, str]:
        return _probed(unhealthy() or unready())

    if access.token:  # the API's docs then ask for it on every later route; the guard is what checks it
        app.router.dependencies.append(Security(HTTPBearer(scheme_name="token", auto_error=False)))

    @app.get("/metrics", summary="For Prometheus", response_class=Response)
    def prometheus() -> Response:
        return Response(generate_latest(metrics), media_type=CONTENT_TYPE_LATEST)

    @app.exception_handler(Refusal)
    async def refused(request: Request, error: Refusal) -> Response:
        return error.response()

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        refusals.labels(422).inc()
        problems = (f"{problem['loc'][-1]}: {problem['msg']}." for problem in error.errors())
        return Refusal(422, f"{' '.join(problems)} /docs lists the options.").response()

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        if error.status_code == 404 and request.scope["path"].endswith("/"):
            return _redirect_without_slash(request)
        response = Refusal(error.status_code, f"{error.detail}. /docs lists what this server answers.").response()
        response.headers.update(error.headers or {})
        return response

    return app


@dataclass(frozen=True)
class _HeadAsGet:
    """Answers HEAD wherever GET is answered. uvicorn, which still sees HEAD, leaves out the body."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self.app({**scope, "method": "GET"} if scope["method"] == "HEAD" else scope, receive, send)


def _redirect_without_slash(request: Request) -> Response:
    """Redirect from /docs/ to /docs, by a relative address."""
    path = request.scope["path"]
    bare = path.rstrip("/")
    target = "../" * (len(path) - len(bare)) + quote(bare.rpartition("/")[2])
    query = request.scope["query_string"].decode("latin-1")
    return RedirectResponse(f"{target}?{query}" if query else target)


def _probed(problem: str | None) -> dict[str, str]:
    if problem:
        raise Refusal(503, problem)
    return {"status": "ok"}
