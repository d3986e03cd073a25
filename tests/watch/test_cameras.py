import os
from collections import Counter
from itertools import pairwise
from urllib.parse import quote

import cv2
import numpy as np

from support.servers import PASSWORD, USER, CameraServer, wait_for
from support.watching import EVERYWHERE, Watch, resources, write_config, write_stream


def test_f22_cameras_come_and_go_and_no_other_notices(tmp_path, server, stream, scenes):
    larger = write_stream(tmp_path / "larger.mp4", [cv2.resize(it.image, (480, 272)) for it in scenes], gop=5)
    steady = server.send(stream, "public/steady")
    with CameraServer(tmp_path) as other:
        cameras = {
            "steady": {"source": server.url("public/steady"), "timeout": 60},
            "flaky": {"source": other.url("public/flaky"), "timeout": 2, "zones": EVERYWHERE},
        }
        write_config(tmp_path, cameras, {"video": "video"}, defaults={"fps": 3})
        with Watch(tmp_path).start() as watch:

            def flaky_is(state):
                wait_for(lambda: watch.status()["cameras"]["flaky"]["state"] == state)
                watch.wait_for_frames(2, "steady")

            flaky_is("offline")  # off at the start
            other.start().send(stream, "public/flaky")
            flaky_is("online")
            wait_for(watch.events)

            other.freeze()  # stalled, with the connection open
            flaky_is("offline")
            assert "sent no video for 2 s" in watch.status()["cameras"]["flaky"]["error"]
            inside = sum(watch.status()["cameras"]["flaky"]["occupancy"]["all"].values())
            kinds, frames = Counter(event["event"] for event in watch.events()), watch.frames("flaky")
            assert kinds["enter"] - kinds["leave"] == inside > 0  # nothing leaves while nothing can be seen
            watch.wait_for_frames(3, "steady")
            assert watch.frames("flaky") == frames
            other.thaw()  # back in the middle of a connect, which the frozen server's kernel had accepted
            flaky_is("online")

            other.kill()
            flaky_is("offline")
            other.start().send(larger, "public/flaky")
            wait_for(lambda: watch.frames("flaky")[-1]["width"] == 480)

            other.freeze()
            steady.freeze()
            assert watch.stop() == 0

    status = watch.status()["cameras"]
    assert (status["steady"]["reconnects"], status["flaky"]["reconnects"] >= 2) == (0, True)
    for camera in cameras:
        frames = watch.frames(camera)
        assert all(a["frame"] < b["frame"] for a, b in pairwise(frames))
        assert all(len(frame["detections"]) > 3 for frame in frames if camera == "steady")  # none is blank
        assert len(frames) <= 3 * (frames[-1]["time"] - frames[0]["time"]) + 2
    widths = [cv2.VideoCapture(str(path)).read()[1].shape[1] for path in sorted(tmp_path.glob("video/flaky-*.mp4"))]
    assert (widths[0], widths[-1]) == (320, 480)


def test_f24_a_password_is_nowhere_right_or_wrong(tmp_path, server, stream):
    server.send(stream, "private/door")
    logins = {"variable": "${DOOR}", "escaped": quote(PASSWORD, safe=""), "wrong": PASSWORD + "x"}
    cameras = {name: server.url("private/door").replace("//", f"//{USER}:{login}@") for name, login in logins.items()}
    outputs = {"video": "video", "snapshots": "snapshots", "mqtt": f"mqtt://{USER}:${{DOOR}}@127.0.0.1:{server.port}"}
    cameras = {name: {"source": url, "fps": 2, "zones": EVERYWHERE} for name, url in cameras.items()}
    write_config(tmp_path, cameras, outputs)
    with Watch(tmp_path, env=os.environ | {"DOOR": PASSWORD}).start() as watch:
        wait_for(lambda: {event["camera"] for event in watch.events()} == {"variable", "escaped"})
        wait_for(lambda: "refused the user name or password" in watch.status()["cameras"]["wrong"]["error"])
        assert watch.stop() == 0
    written = [path for path in tmp_path.rglob("*") if path.is_file() and path.name != "cameras.yaml"]
    assert {".mp4", ".jpg", ".sqlite", ".jsonl", ".json", ".txt"} <= {path.suffix for path in written}
    for secret in (PASSWORD[:6], quote(PASSWORD[:6], safe=""), PASSWORD[-6:]):
        assert not [path for path in written if secret.encode() in bytes(path) + path.read_bytes()]


def test_f25_a_hundred_reconnects_leave_nothing_behind(tmp_path, server, stream):
    cameras = {f"c{number}": {"source": server.url("public/a"), "zones": EVERYWHERE} for number in range(25)}
    write_config(tmp_path, cameras, defaults={"fps": 0.1, "timeout": 60})
    # Neither OpenCV's thread pool, which starts when it is first needed, nor memory that is merely not yet given back.
    steady = "import cv2, foveate.watch.watcher as watcher; cv2.setNumThreads(0); watcher._RELEASE_EVERY = 0"
    with Watch(tmp_path, prelude=steady).start() as watch:

        def all_are(state):
            wait_for(lambda: {camera["state"] for camera in watch.status()["cameras"].values()} == {state})

        used = []
        for _ in range(5):
            sender = server.send(stream, "public/a")
            all_are("online")
            wait_for(lambda: all(camera["processed"] for camera in watch.status()["cameras"].values()))
            used.append(np.min([resources(watch.process.pid) for _ in range(20)], axis=0))
            sender.kill()
            all_are("offline")
        assert sum(camera["reconnects"] for camera in watch.status()["cameras"].values()) >= 100
    (memory, threads, files), (memory_then, threads_then, files_then) = used[1], used[-1]
    assert (threads_then, files_then <= files + 1) == (threads, True)  # the status file may be open
    assert memory_then < 1.1 * memory
