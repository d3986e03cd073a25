"""A watcher's status, as Prometheus takes it."""

from collections.abc import Iterator

from prometheus_client.metrics_core import Metric

from foveate.watch.status import EventOutputStatus, Status

_HELP = {
    "model_info": "The model's hash, and where it runs.",
    "camera_online": "1 while a camera gives frames.",
    "camera_fps": "Results a second, lately.",
    "camera_delay_seconds": "From capture to result, for the last frame.",
    "camera_frames_total": "By what became of them.",
    "camera_reconnects_total": "Connections made after the first.",
    "zone_occupancy": "Objects in a zone now.",
    "counted_total": "Crossings and entries, since the totals were last reset.",
    "output_waiting": "Messages that an output has yet to deliver.",
    "output_dropped_total": "Those that it had to drop.",
    "output_lost_events_total": "Of those dropped, the events.",
    "output_set_aside": "Of those waiting, the ones that were refused.",
}


def camera_metrics(status: Status | None) -> list[Metric]:
    """Return the metrics of a status, which is None until the model is loaded."""
    families = {name: _family(name) for name in _HELP}
    if status:
        for name, labels, value in _samples(status):
            families[name].add_sample(f"foveate_{name}", labels, value)
    return list(families.values())


def _family(name: str) -> Metric:
    kind = "counter" if name.endswith("_total") else "gauge"
    return Metric(f"foveate_{name.removesuffix('_total')}", _HELP[name], kind)


def _samples(status: Status) -> Iterator[tuple[str, dict[str, str], float]]:
    yield "model_info", {"model": status.model, "device": status.device}, 1
    for name, camera in status.cameras.items():
        which = {"camera": name}
        yield "camera_online", which, camera.state == "online"
        yield "camera_fps", which, camera.fps
        yield "camera_reconnects_total", which, camera.reconnects
        if camera.delay is not None:
            yield "camera_delay_seconds", which, camera.delay
        yield "camera_frames_total", {**which, "outcome": "inferred"}, camera.processed - camera.reused
        for outcome in ("reused", "dropped", "damaged", "failed"):
            yield "camera_frames_total", {**which, "outcome": outcome}, getattr(camera, outcome)
        for zone, inside in camera.occupancy.items():
            yield "zone_occupancy", {**which, "zone": zone}, sum(inside.values())
        for place, ways in camera.totals["counts"].items():
            for way, counts in ways.items():
                for label, count in (counts or {"": 0}).items():  # a place that takes any class shows from the start
                    yield "counted_total", {**which, "place": place, "way": way, "class": label}, count
    for name, output in status.outputs.items():
        yield "output_waiting", {"output": name}, output.waiting
        yield "output_dropped_total", {"output": name}, output.dropped
        if isinstance(output, EventOutputStatus):
            yield "output_lost_events_total", {"output": name}, output.lost_events
            yield "output_set_aside", {"output": name}, output.set_aside
