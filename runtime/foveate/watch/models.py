"""A model that has been shown to work, and how it is shared out."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from foveate.backends import RemoteTarget
from foveate.errors import OptionError
from foveate.loading import AnyPath, is_remote, load, model_name, reading_model
from foveate.model import Model, workers_for
from foveate.options import Options
from foveate.pipelines import Pipeline
from foveate.tracking import weak_thresholds
from foveate.watch.config import CameraConfig, Config

_TRIAL_FRAME = (360, 640, 3)


@dataclass(frozen=True)
class Served:
    model: Model
    name: str
    hash: str  # the start of its file's SHA-256
    settings: dict[str, Any]
    options: Options  # the model's own, or lower thresholds if any camera tracks
    pipeline: Pipeline
    workers: int


def serve(config: Config, running: Served | None = None) -> Served:
    """Load the config's model, unless that is the one `running`, check it against the cameras, and run it once."""
    path, settings = config.model.path, config.model.keywords()
    digest = "" if is_remote(path) else _hash(path)  # a server is always asked anew
    same = running is not None and (running.hash, running.settings) == (digest, settings)
    model = running.model if running and same and not is_remote(running.model.target.device) else load(path, **settings)
    if isinstance(model.target, RemoteTarget):
        digest = model.target.hash
    for name, camera in config.cameras.items():
        _require_fit(name, camera, model)
    options = model.options
    if any(camera.tracks for camera in config.cameras.values()):
        options = options.updated(weak_thresholds(options), model.spec)
    pipeline, workers = _share_out(model, len(config.cameras))
    pipeline.run([np.zeros(_TRIAL_FRAME, np.uint8)], options)
    return Served(model, model_name(path), digest, settings, options, pipeline, workers)


def _hash(path: AnyPath) -> str:
    with reading_model(path) as content:
        return hashlib.sha256(content).hexdigest()[:12]


def _share_out(model: Model, cameras: int) -> tuple[Pipeline, int]:
    """A camera has one frame in work at a time, so a core for each frame pays only when there are enough cameras."""
    if model.crew and 2 * cameras > model.crew.size:
        return model.crew.pipeline(), min(cameras, model.crew.size)
    if model.gpu is None:
        return model.pipeline, 1
    return model.pipeline, min(workers_for(model), -(-cameras // model.pipeline.batch_size))


def _require_fit(name: str, camera: CameraConfig, model: Model) -> None:
    if model.spec.task == "classify" and camera.tracks:
        raise OptionError(f"cameras.{name}: tracking, zones and lines need a detector, and the model is a classifier.")
    names = model.spec.names
    chosen = model.options.classes
    reported = names if chosen is None else [names[class_id] for class_id in chosen]
    for place in camera.counter().places:
        try:
            place.require_classes(names)
        except OptionError as error:
            raise OptionError(f"cameras.{name}: {error}") from None
        for label in set(place.classes or ()).difference(reported):
            raise OptionError(f"cameras.{name}: {place.name!r} counts {label!r}, but model.classes leaves it out.")
