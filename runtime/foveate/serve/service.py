"""`foveate serve`: models behind POST /predict/NAME."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from foveate.errors import DeviceError, OptionError
from foveate.model import Model
from foveate.results import Result
from foveate.serve.access import Access
from foveate.serve.app import new_app
from foveate.serve.refusal import Problem, Refusal
from foveate.serve.schema import Choices, ModelInfo, Record
from foveate.serve.uploads import Limits, read_upload
from foveate.sinks.records import encoded, frame_record
from foveate.sources.frame import Frame

_WARM_UP_FRAME = 360, 640
_BINARY = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"file": _BINARY}, "required": ["file"], "additionalProperties": False}
_BODY = {"required": True, "content": {"multipart/form-data": {"schema": _FORM}, "image/*": {"schema": _BINARY}}}

log = logging.getLogger(__name__)


class Service:
    """The HTTP API. It answers from the start, and is ready once each of `loaders` has given its model."""

    def __init__(self, loaders: Mapping[str, Callable[[], Model]], limits: Limits) -> None:
        self._loaders = loaders
        self._limits = limits
        self._models: dict[str, Model] = {}
        self._load_error: Exception | None = None
        self._in_hand = 0  # requests; only the event loop's thread counts them
        self._metrics = registry = CollectorRegistry()
        self._requests = Counter("foveate_requests", "Answered requests.", ["model", "status"], registry=registry)
        self._seconds = Histogram("foveate_request_seconds", "From arrival to result.", ["model"], registry=registry)
        self._loaded = Gauge("foveate_model_info", "Where each model runs.", ["model", "device"], registry=registry)
        Gauge("foveate_requests_in_hand", "Waiting or running.", registry=registry).set_function(lambda: self._in_hand)

    @property
    def is_idle(self) -> bool:
        """Whether no thread is loading or running a model."""
        has_loaded = bool(self._models or self._load_error)
        return has_loaded and all(model.scheduler.health.is_idle for model in self._models.values())

    def problem(self) -> Exception | None:
        """Return the fault that only a restart can mend, if there is one."""
        problems = (model.scheduler.health.problem(self._limits.stall_after) for model in self._models.values())
        return self._load_error or next(filter(None, problems), None)

    def load_in_background(self, then: Callable[[], None]) -> None:
        threading.Thread(target=self._load, args=[then], name="foveate-loader", daemon=True).start()

    def app(self, access: Access) -> FastAPI:
        app = new_app(access, "serve.html", lambda: str(self.problem() or "") or None, self._unready, self._metrics)
        responses: dict[int | str, dict[str, Any]] = {200: {"model": Record}, 503: {"model": Problem}}

        @app.get("/models", summary="The models that are ready")
        async def models() -> list[ModelInfo]:
            return [
                ModelInfo(
                    name=name, task=it.spec.task, classes=[*it.spec.names], conf=it.options.conf, device=str(it.target)
                )
                for name, it in self._models.items()
            ]

        @app.post(
            "/predict/{name}",
            summary="Run a model on an image",
            responses=responses,
            openapi_extra={"requestBody": _BODY},
        )
        async def predict(name: str, choices: Annotated[Choices, Query()], request: Request) -> Response:
            if name not in self._loaders:
                raise Refusal(404, f"There is no such model. This server has {', '.join(self._loaders)}.")
            start = time.monotonic()
            try:
                answer = await self._answer(name, choices, request)
            except Refusal as refusal:
                self._requests.labels(name, refusal.status).inc()
                return refusal.response()
            self._requests.labels(name, 200).inc()
            self._seconds.labels(name).observe(time.monotonic() - start)
            return Response(answer, media_type="application/json")

        return app

    def _load(self, then: Callable[[], None]) -> None:
        try:
            models = {name: self._loaded_model(name) for name in self._loaders}
            for name, model in models.items():
                model.warmup(_WARM_UP_FRAME)
                model.scheduler.prove(model.options, callers=model.scheduler.capacity)
                self._loaded.labels(name, str(model.target)).set(1)
        except Exception as error:
            self._load_error = error
            return
        self._models = models
        then()

    def _loaded_model(self, name: str) -> Model:
        try:
            return self._loaders[name]()
        except OptionError as error:  # the options are for every model, and may not suit this one
            raise OptionError(f"{name}: {error}") from error

    def _unready(self) -> str | None:
        return None if self._models else "The models are loading. Building a GPU engine can take several minutes."

    async def _answer(self, name: str, choices: Choices, request: Request) -> bytes | None:
        if problem := self._unready():
            raise Refusal(503, problem)
        model = self._models[name]
        options = choices.applied_to(model)
        if self._in_hand >= self._limits.queue:  # before the body is read, so that overload costs no memory
            raise Refusal(503, "The queue is full. Try again in a moment.")
        self._in_hand += 1
        try:
            upload = await read_upload(request, self._limits)
            depth = choices.bit_depth or model.bit_depth
            run = model.scheduler.submit(lambda: Frame(upload.decode(self._limits, depth), upload.name), options, _body)
            hang_up = asyncio.ensure_future(request.receive())  # the body has ended, so nothing else can come
            hang_up.add_done_callback(lambda _: run.cancel())  # which does nothing once it has started
            try:
                return await asyncio.wrap_future(run)
            finally:
                hang_up.cancel()
        except asyncio.CancelledError:
            raise Refusal(503, "The server is stopping, or the caller hung up. Try again.") from None
        finally:
            self._in_hand -= 1


def _body(frame: Frame, outcome: Result | Exception) -> bytes:
    """Encode a result as the answer's JSON, or refuse the request if the model failed."""
    if isinstance(outcome, Exception):
        log.error("A request failed: %s", str(outcome) or type(outcome).__name__)
        raise Refusal(503 if isinstance(outcome, DeviceError) else 500, "The model failed. The server's log says why.")
    return encoded(frame_record(frame, outcome))
