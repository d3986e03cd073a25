"""python -m benchmarks.soak: `foveate watch` with every output, while its cameras, its broker and it keep failing."""

import json
import re
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click
import numpy as np

from benchmarks import soak_scene
from benchmarks.report import Verdicts, machine, show_table
from foveate.demo.bundled import bundled_model
from support.servers import Broker, CameraServer, Subscriber, wait_for, web_server
from support.watching import Watch, read_lines, resources, write_config

_CAMERAS = ("h264-a", "h264-b", "h265-a", "h265-b")
_SIZES = ((360, 640), (270, 480))  # each camera comes back at the other
_PARTS = 5  # of the run; the first warms up, and the second is compared with the last
_BROKER_EVERY = 10  # rounds
_RELOAD_EVERY = 7
_KILL_EVERY = 6  # only while it warms up, so that the rest measures one process


@click.command()
@click.option("--minutes", default=30.0, show_default=True)
@click.option("--reconnects", default=100, show_default=True, type=click.IntRange(_PARTS))
def main(minutes: float, reconnects: int) -> None:
    """The exit status is 1 if an event is doubled or lost, if memory grows by 5%, or threads or files at all."""
    click.echo(f"{machine()}.")
    verdicts = Verdicts()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        soak = Soak(Path(folder), stack, seconds=120 * minutes + 300)
        samples = []
        for number in range(reconnects):
            soak.disturb(number, may_kill=number < reconnects // _PARTS)
            time.sleep(max(soak.began + (number + 1) * 60 * minutes / reconnects - time.time(), 0))
            samples.append(_sample(soak.watch.process.pid))
        soak.kill()
        soak.stop()
        click.echo(f"{reconnects} reconnects, {soak.reloads} reloads and {soak.kills} times kill -9.")
        _judge_resources(samples, verdicts)
        _judge_events(soak, verdicts)
    verdicts.show()
    raise SystemExit(0 if verdicts.all_met else 1)


class Soak:
    """Cameras whose scene goes on while they are down, a broker, a webhook, and the process that watches them."""

    def __init__(self, folder: Path, stack: ExitStack, seconds: float) -> None:
        self.folder = folder
        self.reloads = 0
        self.kills = 0
        self.posted: list[Any] = []
        self._clips = {
            (codec, size): soak_scene.write_clip(folder / f"{codec}-{size[0]}.mp4", size, f"libx{codec[1:]}", seconds)
            for size in _SIZES
            for codec in ("h264", "h265")
        }
        self._server = stack.enter_context(CameraServer(folder).start())
        self._broker = stack.enter_context(Broker(folder).start())
        self.subscriber = stack.enter_context(Subscriber(self._broker))
        self._hook_port = stack.enter_context(web_server(self._accept))
        self._write_config()
        self.began = time.time()
        self._senders = {name: self._send(name, _SIZES[0]) for name in _CAMERAS}
        self.watch = stack.enter_context(Watch(folder).start())

    def disturb(self, number: int, may_kill: bool) -> None:
        """Kill or freeze one camera, and bring it back. In some rounds the broker or the process goes too."""
        turn = number // len(_CAMERAS)
        name = _CAMERAS[number % len(_CAMERAS)]
        self._wait_until(name, "online")
        before = self._status_of(name)["processed"]
        wait_for(lambda: self._status_of(name)["processed"] >= before + 6)
        (self._senders[name].freeze if turn % 3 == 2 else self._senders[name].kill)()
        if number % _BROKER_EVERY == 0:
            self._broker.kill()
        self._wait_until(name, "offline")
        self._senders[name].kill()
        self._senders[name] = self._send(name, _SIZES[(turn + 1) % 2])
        self._wait_until(name, "online")
        if number % _BROKER_EVERY == 0:
            self.watch.freeze()  # this broker keeps nothing, so its subscriber must be back first
            self._broker.start()
            self.subscriber.connect()
            self.watch.thaw()
        if number % _RELOAD_EVERY == 3:
            self.reloads += 1
            self._write_config()
            self.watch.reload()
        if may_kill and number % _KILL_EVERY == 2:
            self.kill()

    def kill(self) -> None:
        """Kill the process, and start it again."""
        self.kills += 1
        self.watch.kill()
        (self.folder / "status.json").unlink()
        self.watch.start()
        for name in _CAMERAS:
            self._wait_until(name, "online")

    def stop(self) -> None:
        wait_for(lambda: not any(output["waiting"] for output in self.watch.status()["outputs"].values()))
        if self.watch.stop():
            raise click.ClickException(f"It did not stop cleanly:\n{self.watch.log()[-2000:]}")

    def _write_config(self) -> None:
        """Each reload changes the cameras' rate and the model's threshold."""
        cameras = {name: {"source": self._server.url(f"public/{name}"), **soak_scene.PLACES} for name in _CAMERAS}
        outputs = {
            "mqtt": {"url": f"mqtt://127.0.0.1:{self._broker.port}", "topic": "site"},
            "webhook": f"http://127.0.0.1:{self._hook_port}/",
            "json": {"path": "out.jsonl", "max_mb": 5},
            "video": {"folder": "video", "max_mb": 5},
            "snapshots": {"folder": "snapshots", "max_mb": 5},
        }
        model = {"path": str(bundled_model()), "device": "cpu", "conf": (0.25, 0.3)[self.reloads % 2]}
        defaults = {"fps": (3, 4)[self.reloads % 2], "timeout": 2, "skip_still": True}
        write_config(self.folder, cameras, outputs, model=model, defaults=defaults)

    def _send(self, name: str, size: tuple[int, int]) -> Any:
        return self._server.send(self._clips[name[:4], size], f"public/{name}", round(time.time() - self.began))

    def _wait_until(self, name: str, state: str) -> None:
        wait_for(lambda: self._status_of(name)["state"] == state)

    def _status_of(self, name: str) -> Any:
        return self.watch.status()["cameras"][name]

    def _accept(self, request: Any) -> None:
        self.posted.append(json.loads(request.rfile.read(int(request.headers["Content-Length"]))))
        request.send_response(204)
        request.end_headers()


def _sample(pid: int) -> tuple[float, int, int]:
    """Return the megabytes, threads and open files. Libraries' pages are left out: the system drops those at will."""
    _, threads, files = resources(pid)
    [kilobytes] = re.findall(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kilobytes) / 1000, threads, files


def _judge_resources(samples: list[Any], verdicts: Verdicts) -> None:
    parts = [np.median(part, axis=0) for part in np.array_split(samples, _PARTS)]
    rows = [[f"{number} of {_PARTS}", *(f"{value:.4g}" for value in part)] for number, part in enumerate(parts, 1)]
    show_table("Medians", ["Part", "MB", "Threads", "Open files"], rows)
    megabytes, threads, files = parts[-1] - parts[1]
    verdicts.under("Growth in memory", 100 * megabytes / parts[1][0], 5, "%")
    verdicts.under("Growth in threads", threads, 1, "threads")
    verdicts.under("Growth in open files", files, 1, "files")


def _judge_events(soak: Soak, verdicts: Verdicts) -> None:
    status = soak.watch.status()
    written = [record for path in soak.folder.glob("out*.jsonl") for record in read_lines(path) if "event" in record]
    rows = []
    for name in _CAMERAS:
        counts = status["cameras"][name]["totals"]["counts"]
        total = sum(number for ways in counts.values() for way in ways.values() for number in way.values())
        events = [event for event in written if event["camera"] == name]
        published = map(json.loads, soak.subscriber.on(f"{name}/events"))
        arrived = [
            sum("total" in event for event in events),
            len({event["id"] for event in published if "total" in event}),
            len({event["id"] for event in soak.posted if "total" in event and event["camera"] == name}),
        ]
        passes = soak_scene.compare(events, soak.began, status["time"])
        rows.append([name, *map(str, [*passes, total, *arrived])])
        verdicts.under(f"{name}: counted twice or falsely", passes.surplus, 1, "events")
        verdicts.under(f"{name}: missed", 100 * passes.missed / passes.due, 2, "%")
        verdicts.under(f"{name}: totals against arrivals", max(abs(total - it) for it in arrived), 1, "events")
    header = ["Camera", "Due", "Missed", "Surplus", "Totals", "In JSON", "By MQTT", "By webhook"]
    show_table("Crossings and entries", header, rows)


if __name__ == "__main__":
    main()
