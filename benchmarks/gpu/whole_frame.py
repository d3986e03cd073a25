"""One call, from an ordinary 1080p array to finished results, beside Ultralytics."""

from dataclasses import dataclass
from pathlib import Path

import foveate
from benchmarks.contenders import Contender, Predict
from benchmarks.gpu.engines import provide_tensorrt, ultralytics_engine
from benchmarks.jobs import heat
from benchmarks.racing import lanes
from benchmarks.report import Verdicts, show_table
from benchmarks.workspace import HEIGHT, RECTANGLE, WIDTH, Workspace


@dataclass(frozen=True)
class Foveate:
    path: Path

    def open(self) -> Predict:
        provide_tensorrt()
        return foveate.load(self.path, device="cuda", backend="tensorrt", frame_size=(HEIGHT, WIDTH))


@dataclass(frozen=True)
class Ultralytics:
    path: Path

    def open(self) -> Predict:
        provide_tensorrt()
        from ultralytics import YOLO

        model = YOLO(self.path, task="segment" if "-seg" in self.path.name else "detect", verbose=False)
        return lambda image: model(image, imgsz=RECTANGLE, retina_masks=True, device=0, verbose=False)[0]


def run(workspace: Workspace, verdicts: Verdicts) -> None:
    for model in ("yolo26n-seg", "yolo26n"):
        shared = ultralytics_engine(workspace.stock_export(model, RECTANGLE))
        contenders: dict[str, Contender] = {
            "Ultralytics": Ultralytics(shared),
            "foveate, the same engine file": Foveate(shared),
            "foveate, its own engine": Foveate(workspace.our_export(model)),
        }
        with lanes(len(contenders)) as workers:
            timings = heat(workers, list(contenders.values()), workspace.photo_scenes())
        ratios = [timings[0].milliseconds / timing.milliseconds for timing in timings]
        rows = [
            [name, f"{timing.objects:.2f}", f"{timing.milliseconds:.2f}", f"{ratio:.2f}x"]
            for name, timing, ratio in zip(contenders, timings, ratios, strict=True)
        ]
        show_table(f"{model}, the whole frame", ["Set-up", "Objects", "ms", "Ratio"], rows)
        verdicts.at_least(f"{model}, with the same engine", ratios[1], 2)
