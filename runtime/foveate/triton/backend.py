"""What Triton's Python backend runs. It can be imported only in there."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as triton

from foveate.arrays import Image
from foveate.errors import DeviceError, FoveateError, OptionError
from foveate.model import Model
from foveate.options import Options
from foveate.results import Result
from foveate.sources.device_images import require_picture
from foveate.sources.frame import Frame
from foveate.triton import wire
from foveate.triton.repository import read_version

_WARM_UP_FRAME = (720, 1280)

log = logging.getLogger(__name__)


class Backend:
    """A repository's model.py derives its `TritonPythonModel` from this, and gives it `foveate.load`."""

    load: Callable[..., Model]

    def initialize(self, args: dict[str, str]) -> None:
        logging.basicConfig(level=logging.INFO, format="foveate: %(message)s")
        path, settings = read_version(Path(args["model_repository"], args["model_version"]))
        if args["model_instance_kind"] == "GPU" and settings.get("device") != "cpu":
            settings["device"] = f"cuda:{args['model_instance_device_id']}"
        self._model = model = self.load(path, **settings)
        model.warmup(_WARM_UP_FRAME)
        self._identity = {
            "meaning": wire.meaning(model.spec),
            "hash": hashlib.sha256(path.read_bytes()).hexdigest()[:12],
        }
        self._about = {"spec": model.spec.to_json(), "options": asdict(model.options), "tile": settings.get("tile")}
        self._about |= {"runs_on": str(model.target), "precision": model.target.precision}

    def is_ready(self) -> bool:
        """Newer versions of Triton ask this for /v2/models/NAME/ready. A lost GPU returns only with a restart."""
        return not self._model.scheduler.health.is_broken

    def execute(self, requests: list[Any]) -> list[Any]:
        """Return a response for each request of a dynamic batch, whatever is wrong with the others."""
        responses = {}
        by_options = defaultdict[Options, dict[int, Frame]](dict)
        for at, request in enumerate(requests):
            try:
                header, image = _read(request)
                if header.get("meaning", self._identity["meaning"]) != self._identity["meaning"]:
                    responses[at] = self._response({}, {})  # its class ids are another model's, as the reply shows
                elif image is None:
                    responses[at] = self._response(self._describe(header), {})
                else:
                    options = wire.read_options(header.get("options", {}), self._model.options, self._model.spec)
                    by_options[options][at] = Frame(image)
            except Exception as error:
                responses[at] = _failure(error, triton.TritonError.INVALID_ARG)
        for options, frames in by_options.items():
            outcomes = self._model.scheduler.run_each(list(frames.values()), options)
            responses.update(zip(frames, map(self._answer, outcomes), strict=True))
        return [responses[at] for at in range(len(requests))]

    def _describe(self, header: wire.Header) -> wire.Header:
        return {"input_size": self._model.input_size(header["frame_size"])} if "frame_size" in header else self._about

    def _answer(self, outcome: Result | Exception) -> Any:
        if not isinstance(outcome, Exception):
            return self._response({}, wire.write_result(outcome))
        log.error("A request failed: %s", outcome, exc_info=None if isinstance(outcome, FoveateError) else outcome)
        # The client sends an unavailable request again, and another GPU or server may get it.
        code = triton.TritonError.UNAVAILABLE if isinstance(outcome, DeviceError) else triton.TritonError.INTERNAL
        return _failure(outcome, code)

    def _response(self, header: wire.Header, tensors: wire.Tensors) -> Any:
        reply = wire.write_header({**header, **self._identity, "checksum": wire.checksum(tensors)})
        outputs = {"reply": reply, **tensors}.items()
        return triton.InferenceResponse([triton.Tensor(name, np.ascontiguousarray(it[None])) for name, it in outputs])


def _read(request: Any) -> tuple[wire.Header, Image | None]:
    inputs = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
    if any(len(tensor) != 1 for tensor in inputs.values()):
        raise OptionError("Send each picture as a request of its own, in a batch of 1. Triton joins them.")
    try:
        header = wire.read_header(inputs["request"])
    except wire.UNREADABLE as error:
        raise OptionError(f'The input "request" must be JSON, such as {{"version": {wire.VERSION}}}.') from error
    if "image" not in inputs:
        return header, None
    image = inputs["image"][0]
    require_picture(image.dtype, image.shape)
    return header, image


def _failure(error: Exception, code: object) -> Any:
    message = str(error) if isinstance(error, FoveateError) else repr(error)
    # A request's own text may be in it, and Triton takes only what UTF-8 can hold.
    return triton.InferenceResponse([], triton.TritonError(message.encode(errors="replace").decode(), code))
