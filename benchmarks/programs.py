"""The work that is timed from outside a program: start-up, a command, a server and live cameras."""

import http.client
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.arithmetic import flops_a_pixel
from benchmarks.contenders import NO_TELEMETRY, Foveate, Ultralytics
from benchmarks.meter import Meter, Usage
from benchmarks.racing import Turn
from foveate.arrays import Array
from foveate.ops.decoding import corners
from support.servers import CameraServer, Process, free_port, wait_for

Side = Foveate | Ultralytics

_CALLERS = 4
_SETTLING, _WATCHED = 2, 5  # seconds
_OUR_COMMAND = "from foveate.cli.main import main; main()"
_THEIR_MODEL = """
import os, sys, torch, ultralytics
model = ultralytics.YOLO({path!r}, task={task!r}, verbose=False)
if {all_cores}:
    model.add_callback("on_predict_batch_start", lambda _: torch.set_num_threads(len(os.sched_getaffinity(0))))
options = {options!r}
"""
# What people write: its own JSON has each mask as a polygon.
_THEIR_SERVER = """
import cv2, fastapi, numpy, threading, uvicorn
app, turn = fastapi.FastAPI(), threading.Lock()

@app.get("/readyz")
def ready(): ...

@app.post("/predict/{name}")
def predict(body: bytes = fastapi.Body(media_type="image/jpeg")):
    image = cv2.imdecode(numpy.frombuffer(body, numpy.uint8), cv2.IMREAD_COLOR)
    with turn:  # a YOLO object is not safe from many threads
        [result] = model(image, **options)
    return fastapi.Response(result.to_json(), media_type="application/json")

uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="error")
"""
_THEIR_WATCH = """
import json
for result in model(sys.argv[1], stream=True, **options):
    print(json.dumps({"detections": result.summary()}), flush=True)
"""


class _Run(NamedTuple):
    """One run of a side's program, with a folder of its own."""

    side: Side
    folder: Path
    meter: Meter

    def command(self, code: str, *arguments: object) -> list[str]:
        """Ours is metered, and theirs has `model` and `options`."""
        if isinstance(self.side, Foveate):
            prelude = f"from benchmarks.meter import Meter; Meter({str(self.folder / 'meter')!r}).install()"
        else:
            fields = vars(self.side) | {"path": str(self.side.path), "options": self.side.options}
            prelude = NO_TELEMETRY + _THEIR_MODEL.format(**fields)
        return [sys.executable, "-c", f"{prelude}\n{code}", *map(str, arguments)]

    def usage(self) -> Usage | None:
        return self.meter.read(flops_a_pixel(self.side.path)) if isinstance(self.side, Foveate) else None


@contextmanager
def _running(side: Side) -> Iterator[_Run]:
    with tempfile.TemporaryDirectory() as folder:
        yield _Run(side, Path(folder), Meter(Path(folder, "meter")))


def start_up(side: Side, photo: Path) -> Turn:
    """The clock stops at the first result, and not when the process has finished tidying up."""
    if isinstance(side, Foveate):
        code = f"import foveate; found = foveate.load({str(side.path)!r}, device='cpu')({str(photo)!r})"
        rows = "[[*box, label] for box, label in zip(found.xyxy.tolist(), found.class_ids.tolist())]"
    else:
        code, rows = f"[found] = model({str(photo)!r}, **options)", "found.boxes.data[:, [0, 1, 2, 3, 5]].tolist()"
    with _running(side) as run:
        began = time.time()
        printed = subprocess.check_output(run.command(f"{code}\nimport time; print([time.time(), {rows}])"))
        finished, found = json.loads(printed.splitlines()[-1])
        return Turn(finished - began, 1, [np.reshape(found, (-1, 5))], run.usage())


def label_files(side: Side, photos: Path) -> Turn:
    """The whole command, from a folder of photos to their boxes in label files."""
    with _running(side) as run:
        if isinstance(side, Foveate):
            arguments = "predict", side.path, photos, "--device", "cpu", "--save-txt", run.folder / "labels"
            command = run.command(_OUR_COMMAND, *arguments)
        else:
            options = {"model": side.path, "source": photos, "project": run.folder, "name": ".", "exist_ok": True}
            options |= {"task": side.task, "save": False, "save_txt": True, "device": "cpu", "verbose": False}
            code = f"{NO_TELEMETRY}; from ultralytics.cfg import entrypoint; entrypoint()"
            command = [sys.executable, "-c", code, "predict", *(f"{name}={value}" for name, value in options.items())]
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        seconds, written = time.perf_counter() - start, {path.stem: path for path in run.folder.rglob("*.txt")}
        found = [_read_labels(written.get(photo.stem)) for photo in sorted(photos.iterdir())]
        return Turn(seconds, len(found), found, run.usage())


def _read_labels(path: Path | None) -> Array:
    rows = np.array(path.read_text().split() if path else [], float).reshape(-1, 5)
    return np.column_stack([corners(rows[:, 1:3], rows[:, 3:]), rows[:, 0]])


def requests(side: Side, folder: Path) -> Turn:
    """JPEG files from a few callers, who share the server's cores."""
    port, photos = free_port(), [photo.read_bytes() for photo in sorted(folder.iterdir())]

    def ask(method: str, path: str, body: bytes | None = None) -> tuple[int, bytes]:
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request(method, path, body, {"Content-Type": "image/jpeg"})
        return (response := connection.getresponse()).status, response.read()

    def post(photo: bytes) -> bytes:
        status, body = ask("POST", f"/predict/{side.path.stem}", photo)
        assert status == 200, body
        return body

    with _running(side) as run:
        ours = _OUR_COMMAND, "serve", side.path, "--device", "cpu", "--port", port
        command = run.command(*ours) if isinstance(side, Foveate) else run.command(_THEIR_SERVER, port)
        with Process(*command, port=port).start(), ThreadPoolExecutor(_CALLERS) as callers:
            wait_for(lambda: ask("GET", "/readyz")[0] == 200)
            list(callers.map(post, photos[: 2 * _CALLERS]))
            run.meter.reset()
            start = time.perf_counter()
            bodies = list(callers.map(post, photos))
            seconds = time.perf_counter() - start
        return Turn(seconds, len(bodies), [_read_json(json.loads(body)) for body in bodies], run.usage())


def _read_json(answer: Any) -> Array:
    if isinstance(answer, dict):
        return np.reshape([[*it["box"], it["class_id"]] for it in answer["detections"]], (-1, 5))
    return np.reshape([[*it["box"].values(), it["class"]] for it in answer], (-1, 5))


def cameras(count: int, side: Side, clip: Path) -> Turn:
    """RTSP cameras that together send more frames than can be run. It finds only how many objects each result has."""
    with _running(side) as run, CameraServer(run.folder).start() as server:
        urls = [server.url(f"public/{number}") for number in range(count)]
        for number in range(count):
            server.send(clip, f"public/{number}")
        (run.folder / "all.streams").write_text("\n".join(urls))
        if isinstance(side, Foveate):
            command = run.command(_OUR_COMMAND, "watch", side.path, *urls, "--device", "cpu", "--json", "-")
        else:
            command = run.command(_THEIR_WATCH, run.folder / "all.streams")
        with Process(*command, stdout=subprocess.PIPE).start() as watcher:
            counts = (len(json.loads(line)["detections"]) for line in watcher.process.stdout if line.startswith(b"{"))
            for _ in range(2 * count):
                next(counts)
            _for_seconds(counts, _SETTLING)
            run.meter.reset()
            start, found = time.perf_counter(), _for_seconds(counts, _WATCHED)
            return Turn(time.perf_counter() - start, len(found), found, run.usage())


def _for_seconds(counts: Iterator[int], seconds: float) -> list[int]:
    end, found = time.monotonic() + seconds, []
    while time.monotonic() < end:
        found.append(next(counts))
    return found
