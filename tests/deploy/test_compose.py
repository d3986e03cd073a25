import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from deploy.containers import DEPLOY, Container, client_of, cluster_program, output_of
from support.servers import PATIENCE, program


@pytest.fixture(scope="module")
def services():
    command = [cluster_program("docker-compose"), "--file", DEPLOY / "compose.yaml", "config", "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True, env={})
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def test_all_is_confined_and_published_to_this_machine_alone(services):
    ports = {(port["host_ip"], port["published"]) for it in services.values() for port in it.get("ports", [])}
    assert ports == {("127.0.0.1", "8000"), ("127.0.0.1", "1883")}
    for service in services.values():
        assert service["read_only"]
        assert service["cap_drop"] == ["ALL"]
        assert "user" in service or Path(service["build"]["context"], service["build"]["dockerfile"]).is_file()


def test_the_sample_camera_gives_counts_and_events(image, services, tmp_path):
    """foveate runs in its image. This machine's mediamtx and mosquitto stand in for theirs."""
    hosts = tmp_path / "hosts"
    hosts.write_text(f"127.0.0.1 {' '.join(services)}\n")

    def mounts_of(name):
        mounts = {}
        for mount in services[name]["volumes"]:
            source = mounts[mount["target"]] = tmp_path / mount["source"]  # a bind's is absolute
            if mount["type"] == "volume" and not source.exists():
                image.new_volume(source, mount["target"])
        return mounts

    def in_image(name):
        return image.run(*services[name]["command"], mounts=mounts_of(name) | {"/etc/hosts": hosts})

    def on_this_machine(name):
        path, *options, config = services[name].get("entrypoint") or services[name]["command"]
        mounts = mounts_of(name)
        text = mounts.pop(config).read_text()
        for inside, outside in mounts.items():
            text = text.replace(f" {inside}/", f" {outside}/")
        (copy := tmp_path / Path(config).name).write_text(text)
        return Container(program(Path(path).name), *options, copy)

    output_of(in_image("clip"), patience=5 * PATIENCE)
    with on_this_machine("camera"), on_this_machine("broker"), in_image("foveate") as foveate:
        with client_of(services["foveate"]["ports"][0]["target"]) as page:
            foveate.wait_until(lambda: page.get("/readyz").is_success)
            assert image.is_healthy()
            assert "text/html" in page.get("/").raise_for_status().headers["content-type"]
            for host, status in {"foveate:8000": 200, "rebound.example:8000": 403}.items():
                assert page.get("/metrics", headers={"Host": host}).status_code == status
        with _subscribed(services["broker"]["ports"][0]["target"], "foveate/sample/conveyor/events") as events:
            foveate.wait_until(lambda: any(event.get("total", 0) >= 2 for event in events))
        assert {event["direction"] for event in events if event["event"] == "cross"} >= {"forward"}
        assert foveate.stop() == 0
    assert (tmp_path / "state" / "watch.sqlite").is_file()


@contextmanager
def _subscribed(port, topic):
    client, messages = Client(CallbackAPIVersion.VERSION2), []
    client.on_connect = lambda *details: client.subscribe(topic)
    client.on_message = lambda client, _, message: messages.append(json.loads(message.payload))
    client.connect_async("127.0.0.1", port)
    client.loop_start()
    try:
        yield messages
    finally:
        client.disconnect()
        client.loop_stop()
