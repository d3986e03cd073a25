"""`foveate watch` in a process of its own, and what is needed to see what it does."""

import json
import re
import signal
import sys
from pathlib import Path

import av
import yaml

from foveate.demo.bundled import bundled_model
from support.servers import PATIENCE, Process, wait_for

EVERYWHERE = {"all": {"points": [[0, 0], [1, 0], [1, 1], [0, 1]]}}  # a camera's zones


def write_config(folder, cameras, outputs=(), **settings):
    outputs = {"json": "out.jsonl", "status": "status.json", "status_every": 0.5, **dict(outputs)}
    config = {"model": {"path": str(bundled_model()), "device": "cpu"}, "cameras": cameras, "outputs": outputs}
    (folder / "cameras.yaml").write_text(yaml.safe_dump(config | settings))
    return folder / "cameras.yaml"


def read_lines(path):
    """Those that are whole so far."""
    return [json.loads(line) for line in (path.read_bytes() if path.exists() else b"").split(b"\n")[:-1]]


def write_stream(path, images, codec="libx264", rate=10, gop=10):
    """As a camera encodes: 4:2:0, with no B-frames and a key frame at each `gop`."""
    tuning = f"keyint={gop}:min-keyint={gop}:scenecut=0:bframes=0:open-gop=0:repeat-headers=1"
    options = {"x264-params": tuning} if codec == "libx264" else {"x265-params": f"{tuning}:log-level=none"}
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate, options=options | {"preset": "veryfast"})
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="bgr24")))
        container.mux(stream.encode())
    return path


def resources(pid):
    """Memory in MB, threads and open files."""
    status = Path(f"/proc/{pid}/status").read_text()
    kilobytes, threads = (int(re.search(rf"{name}:\s+(\d+)", status)[1]) for name in ("VmRSS", "Threads"))
    return kilobytes / 1024, threads, len(list(Path(f"/proc/{pid}/fd").iterdir()))


class Watch(Process):
    """It runs the config that `write_config` put in `folder`. `prelude` is Python that runs first, to cause faults."""

    def __init__(self, folder, *arguments, prelude="", **options):
        self.folder, self._log = folder, (folder / "log.txt").open("ab")
        code = f"{prelude}\nfrom foveate.cli.main import main\nmain()"
        arguments = "watch", "--config", folder / "cameras.yaml", *arguments
        super().__init__(sys.executable, "-c", code, *arguments, stderr=self._log, cwd=folder, **options)

    def __exit__(self, failure, *details):
        super().__exit__()
        self._log.close()
        if failure:
            print(self.log()[-5000:])

    def log(self):
        return (self.folder / "log.txt").read_text()

    def frames(self, camera=None):
        records = read_lines(self.folder / "out.jsonl")
        return [record for record in records if "width" in record and camera in (None, record["camera"])]

    def events(self):
        return [record for record in read_lines(self.folder / "out.jsonl") if "event" in record]

    def status(self):
        return wait_for(lambda: read_lines(self.folder / "status.json"))[0]

    def wait_for_frames(self, count=1, camera=None):
        """That many more, which it returns."""
        before = len(self.frames(camera))
        return wait_for(lambda: len(frames := self.frames(camera)[before:]) >= count and frames)

    def reload(self):
        self.process.send_signal(signal.SIGHUP)

    def stop(self):
        """Its exit status, which is 0 only if it stopped within 5 s: after that it kills itself."""
        self.process.terminate()
        return self.process.wait(PATIENCE)
