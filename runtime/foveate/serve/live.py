"""`foveate watch --port`: the cameras' status, pictures and metrics. All of it is worked out only when asked for."""

import heapq
from contextlib import AbstractContextManager
from dataclasses import asdict
from typing import Annotated, Any

import cv2
from fastapi import FastAPI, Query, Response
from prometheus_client import CollectorRegistry, Metric
from prometheus_client.registry import Collector

from foveate.serve.access import Access
from foveate.serve.app import new_app
from foveate.serve.camera_metrics import camera_metrics
from foveate.serve.listening import listening
from foveate.serve.refusal import Refusal
from foveate.sources.frame import true_shape
from foveate.watch.watcher import Watcher

_EVENTS_SHOWN = 50
_LOADING = "The model is loading. Building a GPU engine can take several minutes."


class LiveView(Collector):
    """The server of `watch`. It answers from the start, and is ready once it is given its `watcher`."""

    def __init__(self, access: Access) -> None:
        self.watcher: Watcher | None = None
        self._access = access

    def listening(self) -> AbstractContextManager[None]:
        return listening(self._app(), self._access, drain=1)

    def collect(self) -> list[Metric]:
        """Work out the metrics for one of Prometheus's scrapes."""
        return camera_metrics(self.watcher.status() if self.watcher else None)

    def _app(self) -> FastAPI:
        metrics = CollectorRegistry()
        metrics.register(self)
        # A camera that is down is no reason for a restart, and a stalled model ends the process by itself.
        app = new_app(self._access, "watch.html", lambda: None, lambda: None if self.watcher else _LOADING, metrics)

        @app.get("/status", summary="Every camera's state and counts, and the latest events")
        def status() -> dict[str, Any]:
            watcher = self._ready()
            recent = (event for camera in watcher.cameras.values() for event in list(camera.recent_events))
            events = heapq.nlargest(_EVENTS_SHOWN, recent, key=lambda event: event["seen"])
            return {**asdict(watcher.status()), "events": events}

        @app.get(
            "/picture", summary="A camera's latest frame as a JPEG, with its results drawn", response_class=Response
        )
        def picture(
            camera: str,
            width: Annotated[int, Query(ge=32, le=3840, description="The most that is wanted.")] = 1280,
            after: Annotated[str, Query(description="The last X-Frame header. 204 means that none is newer.")] = "",
        ) -> Response:
            if not (found := self._ready().cameras.get(camera)):
                raise Refusal(404, "There is no such camera here. /status lists them.")
            view = found.look()
            if view is None or (stamp := repr(view.moment)) == after:
                return Response(status_code=204)
            image = true_shape(view.draw(), view.frame.pixel_aspect)
            if (gain := width / image.shape[1]) < 1:
                size = width, max(round(gain * image.shape[0]), 1)
                image = cv2.resize(image, size, interpolation=cv2.INTER_AREA).astype(image.dtype, copy=False)
            jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()
            return Response(jpeg, headers={"X-Frame": stamp}, media_type="image/jpeg")

        return app

    def _ready(self) -> Watcher:
        if self.watcher is None:
            raise Refusal(503, _LOADING)
        return self.watcher
