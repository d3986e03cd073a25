"""Loading the config's model, and showing that it works."""

import hashlib
from dataclasses import dataclass
from typing import Any

from foveate.backends import RemoteTarget
from foveate.errors import OptionError
from foveate.loading import AnyPath, is_remote, load, model_name, reading_model
from foveate.model import Model
from foveate.tasks import task_of
from foveate.watch.config import CameraConfig, Config


@dataclass(frozen=True)
class Served:
    """A model that suits the cameras, and what events say of it."""

    model: Model
    name: str
    hash: str  # the start of its file's SHA-256
    settings: dict[str, Any]


def serve(config: Config, running: Served | None = None) -> Served:
    """Load the config's model, unless that is the one `running`, check it against the cameras, and run it once."""
    path = config.model.path
    settings = config.model.keywords()
    digest = "" if is_remote(path) else _hash(path)
    is_same = running and (running.hash, running.settings) == (digest, settings)
    if running and is_same and not isinstance(running.model.target, RemoteTarget):  # a server is always asked anew
        model = running.model
    else:
        model = load(path, **settings)
    if isinstance(model.target, RemoteTarget):
        digest = model.target.hash
    for name, camera in config.cameras.items():
        _require_fit(name, camera, model)
    model.scheduler.prove(model.options, callers=len(config.cameras))
    return Served(model, model_name(path), digest, settings)


def _hash(path: AnyPath) -> str:
    with reading_model(path) as content:
        return hashlib.sha256(content).hexdigest()[:12]


def _require_fit(name: str, camera: CameraConfig, model: Model) -> None:
    if camera.tracks and not model.spec.finds_objects:
        noun = task_of(model.spec).noun
        raise OptionError(f"cameras.{name}: tracking, zones and lines need a detector, and the model is a {noun}.")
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
