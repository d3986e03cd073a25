import json
import os
import resource
import subprocess
from collections import Counter
from contextlib import ExitStack, closing
from itertools import cycle, repeat

import pytest

from foveate import OutputError
from foveate.demo.conveyor import NAMES, scene
from foveate.watch.output_config import MqttConfig
from foveate.watch.outputs.mqtt import Mqtt
from foveate.watch.state_file import Message
from foveate.watch.store import Store
from support.servers import PASSWORD, USER, Broker, Subscriber, program, wait_for, web_server
from support.watching import EVERYWHERE, Watch, read_lines, write_config


def crossings(subscriber):
    """Each once, in the order in which they first came."""
    events = map(json.loads, subscriber.on("belt%2F1/events"))
    return list({event["id"]: event for event in events if event["event"] == "cross"}.values())


def test_f35_every_crossing_arrives_across_an_outage_with_a_kill_in_it(tmp_path, server):
    """A tray of parts slides under the camera, one small step for each frame that was seen."""
    tray, slide, line = scene(10, (180, 400)), 60, 188
    centres = tray.xyxy[:, ::2].mean(axis=1) - line
    assert min(abs(centres).min(), abs(centres - slide).min()) > 6  # none stops on the line
    crossing = Counter(NAMES[at] for at in tray.class_ids[(centres > 0) & (centres < slide)])
    each_way, shift = crossing.total(), [0]
    assert each_way >= 3

    def move(watch, to):
        watch.wait_for_frames(3)
        while shift[0] != to:
            shift[0] += 4 if to > shift[0] else -4
            watch.wait_for_frames(1)

    def saved(watch, number):
        wait_for(lambda: len(watch.events()) == number)
        written = watch.status()["time"]
        wait_for(lambda: (now := watch.status())["time"] > written + 1 and not now["outputs"]["state"]["waiting"])

    def broker_returns(watch):
        watch.freeze()  # this broker keeps nothing, so the subscriber must be back first
        broker.start()
        subscriber.connect()
        online = len(subscriber.on("status"))
        watch.thaw()
        wait_for(lambda: subscriber.on("status")[online:] == [b"online"])

    server.show(lambda: tray.image[:, shift[0] : shift[0] + 320], "public/tray")
    gate = {"gate": {"start": [line / 320, 0], "end": [line / 320, 1]}}
    with Broker(tmp_path) as broker:
        subscriber = Subscriber(broker)
        cameras = {"belt/1": {"source": server.url("public/tray"), "anchor": "centre", "lines": gate, "timeout": 60}}
        write_config(tmp_path, cameras, {"mqtt": {"url": f"mqtt://127.0.0.1:{broker.port}", "topic": "site"}})
        with Watch(tmp_path).start() as watch:
            move(watch, slide)  # the broker is down at the start
            broker_returns(watch)
            wait_for(lambda: len(crossings(subscriber)) == each_way)

            broker.freeze()  # what is sent now is lost with the broker, unacknowledged
            move(watch, 0)
            broker.kill()
            saved(watch, 2 * each_way)
            watch.kill()
            watch.start()
            move(watch, slide)
            broker_returns(watch)
            wait_for(lambda: len(crossings(subscriber)) == 3 * each_way)

            expected = {"gate": {"forward": dict(crossing + crossing), "backward": dict(crossing)}}
            wait_for(lambda: [it for it in subscriber.on("stats") if not json.loads(it)["outputs"]["mqtt"]["waiting"]])
            wait_for(
                lambda: json.loads(subscriber.on("stats")[-1])["cameras"]["belt/1"]["totals"]["counts"] == expected
            )
            watch.kill()
            wait_for(lambda: subscriber.on("status")[-1] == b"offline")  # the last will

    assert crossings(subscriber) == watch.events()
    running = Counter()
    for event in crossings(subscriber):
        running[event["direction"], event["class"]] += 1
        assert event["total"] == running[event["direction"], event["class"]]
    assert not subscriber.on("belt%2F1/frames")


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    command = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    )
    arguments = [program("openssl"), *command.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(arguments, cwd=folder, check=True, capture_output=True)
    return folder / "cert.pem", folder / "key.pem"


def test_mqtt_over_tls_checks_the_broker_and_logs_in(tmp_path, certificate, monkeypatch):
    (cert, key), logins = certificate, tmp_path / "logins"
    subprocess.run([program("mosquitto_passwd"), "-c", "-b", logins, USER, PASSWORD], check=True)
    tls = [f"cafile {cert}", f"certfile {cert}", f"keyfile {key}", "require_certificate true"]

    def send(password, **files):
        monkeypatch.setenv("SECRET", password)
        settings = {"url": f"mqtts://{USER}:${{SECRET}}@127.0.0.1:{broker.port}"}
        settings |= {name: str(path) for name, path in files.items()}
        with closing(Mqtt(MqttConfig.model_validate(settings), tmp_path)) as mqtt:
            mqtt.send([Message("door", True, "1", b"{}")])

    with Broker(tmp_path, *tls, f"password_file {logins}").start() as broker:
        send(PASSWORD, ca_file=cert, cert_file=cert, key_file=key)
        with pytest.raises(OutputError, match="certificate verify failed"):
            send(PASSWORD, cert_file=cert, key_file=key)
        with pytest.raises(OutputError, match=r"refused us \(Not authorized\)") as caught:
            send(PASSWORD + "x", ca_file=cert, cert_file=cert, key_file=key)
    assert PASSWORD[:3] not in str(caught.value)


def test_a_webhook_gets_each_event_in_order_after_an_outage_and_a_restart(run, tmp_path, stream, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    answers, taken = [], []

    def respond(request):
        event, answer = json.loads(request.rfile.read(int(request.headers["Content-Length"]))), next(answers[0])
        if answer == 204 and (request.path, request.headers["X-Token"]) == ("/hook/hunter2", "hunter2"):
            taken.append((request.headers["Idempotency-Key"], event))
        request.send_response(answer)
        request.send_header("Location", "/elsewhere")
        request.end_headers()

    with web_server(respond) as port:
        hook = {"url": f"http://127.0.0.1:{port}/hook/${{TOKEN}}", "headers": {"X-Token": "${TOKEN}"}}
        config = write_config(tmp_path, {"belt": {"source": str(stream), "zones": EVERYWHERE}}, {"webhook": hook})
        answers[:] = [cycle([503, 302, 401])]
        assert "answered 503" in (log := run("watch", "--config", config, status=1).stderr)
        assert (taken, "hunter2" in log) == ([], False)
        answers[:] = [repeat(204)]
        run("watch", "--config", config)
    events = [record for record in read_lines(tmp_path / "out.jsonl") if "event" in record]
    assert len(events) > 20
    assert taken == [(event["id"], event) for event in events]


def test_a_full_disk_stops_no_frame_and_loses_no_event(tmp_path, server, stream):
    server.send(stream, "public/a")
    cameras = {"a": {"source": server.url("public/a"), "zones": EVERYWHERE, "fps": 5, "timeout": 60}}
    write_config(tmp_path, cameras, {"json": "-", "video": "video", "snapshots": "snapshots"})
    with Watch(tmp_path, stdout=subprocess.PIPE).start() as watch:
        records = []

        def read(frames):
            while frames:
                records.append(json.loads(watch.process.stdout.readline()))
                frames -= "width" in records[-1]

        read(3)
        # No file may hold a single byte more, the log included.
        resource.prlimit(watch.process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        read(20)
        resource.prlimit(watch.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        wait_for(lambda: "The state output works again" in watch.log())
        watch.process.terminate()
        records += map(json.loads, watch.process.stdout)
        assert watch.process.wait() == 0
    outputs = watch.status()["outputs"]
    assert (outputs["state"]["dropped"], outputs["video"]["dropped"] > 0, outputs["video"]["error"]) == (0, True, "")
    assert "The video output: " in watch.log()
    with closing(Store(tmp_path / "state")) as store:
        entered = Counter(record["class"] for record in records if record.get("event") == "enter")
        assert store.totals["a"]["counts"] == {"all": {"enter": entered}}


def test_mqtt_works_in_a_process_with_over_1024_open_files(tmp_path):
    """As one with hundreds of cameras has."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with Broker(tmp_path).start() as broker, ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 2048), limits[1]))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        for _ in range(1024):
            stack.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        with closing(Mqtt(MqttConfig.model_validate(f"mqtt://127.0.0.1:{broker.port}"), tmp_path)) as mqtt:
            assert mqtt.send([Message("belt", True, "1", bytes(5_000_000))]) == {}
