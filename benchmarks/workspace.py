"""The model files and inputs that both sides are given. The seed picks the inputs."""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks.contenders import NO_TELEMETRY
from foveate.arrays import Image, Size
from foveate.sources.images import read_image

HEIGHT, WIDTH = 1080, 1920
SQUARE, RECTANGLE = (640, 640), (384, 640)  # Ultralytics' default export, and the best one for 16:9

_STOCK_EXPORT = NO_TELEMETRY + "; import ultralytics; ultralytics.YOLO(sys.argv[1]).export(**{})"


class Frames(NamedTuple):
    """Some of a .npy file's frames, at their own size or another."""

    path: Path
    part: slice
    size: Size | None = None

    def load(self) -> list[Image]:
        images = list(np.array(np.load(self.path, mmap_mode="r")[self.part]))
        return [np.asarray(cv2.resize(image, self.size[::-1]), np.uint8) for image in images] if self.size else images


def turns_of(path: Path, each: int = 10, size: Size | None = None) -> list[Frames]:
    return [Frames(path, slice(at, at + each), size) for at in range(0, len(np.load(path, mmap_mode="r")), each)]


@dataclass(frozen=True)
class Workspace:
    assets: Path
    folder: Path  # for this run
    kept: Path  # for the peer's exports, which are slow to make and don't change with our code
    frame_count: int
    seed: int

    def checkpoint(self, model: str) -> Path:
        """Among the assets, or else with lively random weights."""
        if (path := self.assets / "weights" / f"{model}.pt").exists():
            return path
        if not (path := self.kept / f"{model}.pt").exists():
            _python("-c", f"import support.untrained as it; it.save_checkpoint({str(path)!r}, {model!r}, classes=80)")
        return path

    def our_export(self, model: str) -> Path:
        """Of a checkpoint, or of a hub's model."""
        path = self.folder / f"{model.replace(':', '-')}.onnx"
        if not path.exists():
            source = model if ":" in model else self.checkpoint(model)
            size = ["--imgsz", "640"] if Path(source).parent == self.kept else []  # untrained ones are made small
            _python("-m", "foveate", "export", source, "-o", path, *size)
        return path

    def stock_export(self, model: str, size: Size | None, form: str = "onnx") -> Path:
        """Without a size it takes any."""
        copy = self.kept / f"{model}-{'x'.join(map(str, size or ['any']))}.pt"  # Ultralytics writes beside it
        path = copy.with_suffix(".onnx") if form == "onnx" else copy.with_name(f"{copy.stem}_{form}_model")
        if not path.exists():
            options = {"format": form, **({"imgsz": size} if size else {"dynamic": True})}
            _python("-c", _STOCK_EXPORT.format(options), shutil.copyfile(self.checkpoint(model), copy))
        return path

    def photos(self, pattern: str = "coco/**/*.jpg") -> list[Path]:
        paths = sorted((self.assets / "data").glob(pattern))
        return [paths[at] for at in np.random.default_rng(self.seed).permutation(len(paths))]

    def videos(self) -> list[Path]:
        return sorted((self.assets / "data" / "video").iterdir())

    def folders(self, count: int, with_imagenet: bool = False) -> list[Path]:
        """That many folders of different COCO photos, each with half as many as there are frames."""
        sets = [self.photos(), *([self.photos("imagenet/**/*.JPEG")] if with_imagenet else [])]
        folders, each = [self.folder / f"photos-{len(sets)}-{at}" for at in range(count)], self.frame_count // 2
        for at, folder in enumerate(folders):
            folder.mkdir(exist_ok=True)
            for number, photo in enumerate(photo for photos in sets for photo in photos[at::count][:each]):
                shutil.copyfile(photo, folder / f"{number:04}.jpg")
        return folders

    def clip(self, video: Path) -> Path:
        """A stretch of the video as it was encoded, from a key frame. A short one is repeated."""
        from foveate.sources.video import frame_count

        if not (path := self.folder / video.name).exists():
            spare = max((frame_count(str(video)) or 0) - 2 * self.frame_count, 0)
            start = np.random.default_rng(self.seed).uniform(0, spare / 30)  # none has more frames a second
            cut = "-ss", str(start), "-i", video, "-frames:v", str(self.frame_count), "-an", "-c", "copy"
            subprocess.run(["ffmpeg", "-v", "error", "-stream_loop", "-1", *cut, path], check=True)
        return path

    def data_set(self, part: slice = slice(None), copies: int = 1) -> Path:
        """The data.yaml of some of coco128-seg, in a folder of ours since Ultralytics writes beside the labels."""
        folder = self.folder / f"coco128-{part.start}-{part.stop}x{copies}"
        for photo in self.photos("coco128-seg/images/train2017/*")[part]:
            for file in photo.parents[2].glob(f"*/train2017/{photo.stem}.*"):
                (place := folder / file.parts[-3] / "val").mkdir(parents=True, exist_ok=True)
                for copy in range(copies):
                    shutil.copyfile(file, place / f"{copy}{file.name}")
        categories = json.loads((self.assets / "data" / "coco" / "instances.json").read_bytes())["categories"]
        fields = {"path": str(folder), "train": "images/val", "val": "images/val"}
        folder.with_suffix(".yaml").write_text(json.dumps(fields | {"names": [it["name"] for it in categories]}))
        return folder.with_suffix(".yaml")

    def scenes(self) -> Path:
        """A .npy file of 1080p frames in a random order: half of them photos, and half drawn evenly from the videos."""
        from foveate.sources.video import frame_count, video_frames  # the GPU parts do without PyAV

        path = self.folder / "scenes.npy"
        if not path.exists():
            random, half = np.random.default_rng(self.seed), self.frame_count // 2
            images, videos = [read_image(photo) for photo in self.photos()[:half]], list(map(str, self.videos()))
            for video in videos:
                chosen = set(random.choice(frame_count(video) or 1, -(-half // len(videos)), replace=False).tolist())
                images += [frame.image for frame in video_frames(video) if frame.index in chosen]
            self.saved("scenes", [images[at] for at in random.permutation(len(images))])
        return path

    def photo_scenes(self) -> Path:
        """Likewise, of photos alone."""
        return self.saved("photos", [read_image(photo) for photo in self.photos()[: self.frame_count]])

    def empty_scenes(self) -> Path:
        """Likewise, of soft washes of colour with nothing in them."""
        shape = max(self.frame_count // 3, 1), 3, 4, 3
        return self.saved("empty", list(np.random.default_rng(self.seed).integers(100, 140, shape, np.uint8)))

    def saved(self, name: str, images: list[Image]) -> Path:
        np.save(path := self.folder / f"{name}.npy", [cv2.resize(image, (WIDTH, HEIGHT)) for image in images])
        return path


def _python(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
