"""Asking a model on a Triton server: what it is, and what it finds in a picture."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

from foveate.arrays import Image, Size
from foveate.backends import RemoteTarget
from foveate.errors import ModelError
from foveate.options import Options, checked_size
from foveate.pipelines import size_of
from foveate.results import Result
from foveate.spec import ModelSpec
from foveate.triton import wire
from foveate.triton.address import TritonAddress
from foveate.triton.endpoint import InferenceEndpoint

log = logging.getLogger(__name__)


class ModelChanged(ModelError):
    """The server now has a model of another task or other classes. Only loading it again helps."""


class Client:
    """A served model. Its spec and defaults are read once, and each later reply must come from such a model."""

    def __init__(self, address: TritonAddress) -> None:
        self.address = address
        self._endpoint = InferenceEndpoint(address)
        with self._reading():
            about, _ = self._ask({})
            self.spec = ModelSpec.from_json(about["spec"])
            self.defaults = wire.read_options(about["options"], Options.of(self.spec), self.spec)
            self.target = RemoteTarget(str(address), about["runs_on"], about["precision"], about["hash"], about["tile"])
            self._meaning = wire.meaning(self.spec)
            self._seen_hashes = {about["hash"]}

    def input_size(self, frame_size: Size) -> Size:
        with self._reading():
            reply, _ = self._ask_same_model({"frame_size": frame_size})
            return checked_size(reply["input_size"])

    def predict(self, image: Image, options: Options) -> Result:
        with self._reading():
            _, tensors = self._ask_same_model({"options": asdict(options)}, image=image)
            return wire.read_result(tensors, self.spec, size_of(image))

    def _ask_same_model(self, request: wire.Header, **inputs: Image) -> tuple[wire.Header, wire.Tensors]:
        """Ask the server, and raise ModelChanged if its class ids no longer mean what they did."""
        reply, tensors = self._ask({**request, "meaning": self._meaning}, **inputs)
        if reply["meaning"] != self._meaning:
            raise ModelChanged(f"{self.address} now has another task or other classes than it had. Load it again.")
        if reply["hash"] not in self._seen_hashes:
            self._seen_hashes.add(reply["hash"])
            log.warning("%s now runs another file (%s), with the same classes.", self.address, reply["hash"])
        return reply, tensors

    def _ask(self, request: wire.Header, **inputs: Image) -> tuple[wire.Header, wire.Tensors]:
        tensors = self._endpoint.exchange({"request": wire.write_header(request), **inputs})
        reply = wire.read_header(tensors.pop("reply"))
        if reply["checksum"] != wire.checksum(tensors):
            raise ValueError("its checksum is wrong")
        return reply, tensors

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Report a reply that can't be read as a ModelError."""
        try:
            yield
        except wire.UNREADABLE as error:
            raise ModelError(
                f"Can't read the reply from {self.address} ({type(error).__name__}: {error}). "
                "It was damaged on its way, or `foveate triton` didn't write that model."
            ) from error
