"""GPU engines: building and checking them, caching them, and their files."""

import os
from dataclasses import dataclass
from pathlib import Path

from foveate.arrays import Size

ENGINE_FILE_BACKEND = "tensorrt"  # the one whose plans an engine file holds


def is_engine_file(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in (".engine", ".plan", ".trt")


@dataclass(frozen=True)
class EngineSettings:
    """All that a caller can ask of an engine, beside its precision."""

    imgsz: int | Size | None = None
    frame_sizes: tuple[Size, ...] = ()  # of the frames to tune for
    batch: int | None = None
    workspace: int | None = None  # bytes
