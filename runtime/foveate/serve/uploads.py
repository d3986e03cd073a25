"""From a request to an encoded image that is safe to decode."""

import asyncio
import io
from collections.abc import AsyncGenerator
from dataclasses import dataclass

import PIL.Image
from fastapi import Request
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from foveate.arrays import Image
from foveate.errors import InputError
from foveate.serve.refusal import Refusal
from foveate.sources.decoding import COMMON_FORMATS, NotAnImage, decode
from foveate.sources.depth import UnknownDepth
from foveate.sources.limits import TooLarge

_HOW = "Send a JPEG, PNG, WebP, TIFF or BMP file as the body, or as the one file of a multipart form."
_UPLOAD_SECONDS = 20  # a slow caller holds a place in the queue, and must be done before a shutdown is

PIL.Image.MAX_IMAGE_PIXELS = None  # the process is ours, and our own limit says more in its refusal


@dataclass(frozen=True)
class Limits:
    """How much a server takes on."""

    body_mb: float = 32
    megapixels: float = 50
    queue: int = 32  # requests in hand: arriving, waiting or running
    stall_after: float = 120  # seconds


@dataclass(frozen=True)
class Upload:
    """An image file as it was sent, not yet decoded."""

    name: str  # as the caller gave it. It is only ever sent back.
    content: bytes

    def decode(self, limits: Limits, bit_depth: int | None) -> Image:
        try:
            return decode(io.BytesIO(self.content), "An upload", bit_depth, limits.megapixels, COMMON_FORMATS)
        except NotAnImage as error:
            raise Refusal(415, f"The body is not an image, or is encoded again, as in base64. {_HOW}") from error
        except InputError as error:
            status = {TooLarge: 413, UnknownDepth: 422}.get(type(error), 400)
            raise Refusal(status, f"The image can't be read: {error.reason}") from error


async def read_upload(request: Request, limits: Limits) -> Upload:
    """Read the file that is a request's body, or the one file of its form."""
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise Refusal(415, "An image is compressed already. Send it as it is, with no Content-Encoding.")
    try:
        upload = await asyncio.wait_for(_read(request, int(limits.body_mb * 1e6)), _UPLOAD_SECONDS)
    except asyncio.TimeoutError as error:
        raise Refusal(408, f"The upload took over {_UPLOAD_SECONDS} s. Send a smaller image.") from error
    except ClientDisconnect as error:
        raise Refusal(400, "The upload was cut short.") from error
    if not upload.content:
        raise Refusal(400, f"The upload is empty. {_HOW}")
    return upload


async def _read(request: Request, most: int) -> Upload:
    body = _limited(request, most)
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return Upload("", b"".join([chunk async for chunk in body]))
    parser = MultiPartParser(request.headers, body, max_files=1, max_fields=0)
    parser.spool_max_size = most  # so that nothing goes to a disk, which may be read-only
    try:
        files = [part for part in (await parser.parse()).values() if isinstance(part, UploadFile)]
    except (MultiPartException, ValueError) as error:
        raise Refusal(400, f"The form can't be read: {error} {_HOW} Options go in the URL.") from error
    if not files:
        raise Refusal(400, f"The body is declared as a form, and holds no whole file. {_HOW}")
    with files[0].file as file:
        return Upload(files[0].filename or "", file.read())


async def _limited(request: Request, most: int) -> AsyncGenerator[bytes, None]:
    """Yield a request's body, and refuse it as soon as it is known to be over `most` bytes."""

    def require(size: int) -> None:
        if size > most:
            raise Refusal(413, f"The body is over {most / 1e6:g} MB. Send a smaller file, such as a JPEG.")

    require(int(request.headers.get("content-length", 0)))
    size = 0
    async for chunk in request.stream():
        size += len(chunk)
        require(size)
        yield chunk
