import datetime
from pathlib import Path

import pytest

from foveate import OptionError
from foveate.cli.watch import watch
from foveate.demo.bundled import bundled_model
from foveate.watch.config import ModelConfig
from foveate.watch.config_file import read_config
from support.watching import write_config

TEXT = """\
model: models/seg.onnx
reset_at: 22:30
defaults: {fps: 5, track: yes}
cameras:
  no:  # Größe
    source: rtsp://me:hunter2@cam/live
    track: off
    zones:
      007: {points: [[0, 0], [1, 0], [.5, 1]], classes: nut}
  usb: 0
outputs:
  mqtt: mqtt://me:hunter2@broker
"""


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "site.yaml").write_bytes(text.encode(encoding))
    return read_config(tmp_path / "site.yaml")


def test_values_mean_what_their_keys_say(tmp_path):
    config = read(tmp_path, TEXT)
    assert (config.model.path, config.state) == (tmp_path / "models/seg.onnx", tmp_path / "state")
    assert config.reset_at == datetime.time(22, 30)
    assert [(name, it.fps, it.track) for name, it in config.cameras.items()] == [("no", 5, False), ("usb", 5, True)]
    assert config.cameras["no"].zones["007"].classes == ["nut"]
    assert config.cameras["usb"].source.kind == "usb"
    assert "hunter2" not in repr(config)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows(tmp_path, encoding):
    assert read(tmp_path, TEXT.replace("\n", "\r\n"), encoding) == read(tmp_path, TEXT)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("track: off", "skip-stil: on", "line 7: cameras.no.skip-stil: There is no such key. Did you mean skip_still?"),
        ("classes: nut", "colour: red", "line 9: cameras.no.zones.007.colour: There is no such key. The keys here are"),
        ("  mqtt:", "  jsn:", "line 12: outputs.jsn: There is no such key. Did you mean json?"),
        ("  usb: 0", "  no: 0", "line 10: cameras.no is already set on line 5"),
        ("    track: off", "\ttrack: off", "line 7: YAML takes no tabs"),
        ("    track: off", "     track: off", "line 7: this is not valid YAML"),
        ("source: rtsp", "source:rtsp", "line 7: this is not valid YAML"),
        ("source: rtsp://me:hunter2@cam/live", "rtsp://me:hunter2@cam/live: 1", "cameras.no.(a URL): There is no such"),
        (
            "source: rtsp://me:hunter2",
            "source: rtsp://me:hunter2 #",
            "line 6: cameras.no.source: The URL must look like",
        ),
        ("source: rtsp://me:hunter2@cam/live", "fps: 1", "line 5: cameras.no.source: It is missing."),
        ("hunter2@cam", "${NOT_SET_ANYWHERE}@cam", "source: The environment variable NOT_SET_ANYWHERE is not set."),
        ("track: off", "aspect: 1.78", "cameras.no.aspect: It must be the picture's true width and height"),
        ("track: off", "ca_file: site.yaml", "holds no certificate in PEM form"),
        ("track: off", "ca_file: absent.pem", "cameras.no.ca_file: Can't read the ca_file"),
        ("  mqtt:", "  json:", "line 12: outputs.json.path: It must be a path, and not an address."),
        ("usb: 0", "usb:", "line 10: cameras.usb: It must be a section"),
        ("22:30", "10:30 pm", "line 2: reset_at: It must be a time from 00:00 to 23:59."),
        ("fps: 5", "fps: 0", "line 3: defaults.fps: It must be greater than 0."),
        ("fps: 5", "fps: nan", "line 3: defaults.fps: It must be a finite number."),
        ("track: off", "track: maybe", "cameras.no.track: It must be true or false."),
        ("[.5, 1]", "[640, 360]", "zones.007.points: It has the point [640, 360]. Points are fractions"),
        ("[.5, 1]", "[0,5, 1]", "zones.007.points[2]: It must be a point"),
        ("mqtt://me:hunter2@broker", "{url: 'mqtt://b', topic: a/#}", "outputs.mqtt.topic: A topic is plain text"),
        ("mqtt: mqtt://me:hunter2@broker", 'webhook: {url: "http://h", headers: {A: "hunter2\\nB: c"}}', "one line"),
        ("model:", "version: 2\nmodel:", "line 1: version: It must be '1'."),
        ("{fps: 5, track: yes}", "&a {fps: *a}", "an alias that contains itself"),
        ("outputs:", "---\noutputs:", "line 11: a second YAML document starts here"),
        ("usb: 0", "usb: {<<: 0}", "line 10: << takes the alias of a section"),
        (TEXT, "", "model: It is missing."),
    ],
)
def test_a_mistake_is_reported_by_line_and_key(tmp_path, old, new, message):
    with pytest.raises(OptionError) as caught:
        read(tmp_path, TEXT.replace(old, new))
    assert message in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_a_camera_can_start_from_another(tmp_path):
    config = read(tmp_path, TEXT.replace("  no:", "  no: &no").replace("usb: 0", "usb: {source: 0, <<: *no}"))
    assert (config.cameras["usb"].source.kind, list(config.cameras["usb"].zones)) == ("usb", ["007"])


def test_another_encoding_is_refused(tmp_path):
    with pytest.raises(OptionError, match="Save it as UTF-8"):
        read(tmp_path, TEXT, "cp1252")


def test_the_example_is_valid(monkeypatch):
    for name in ("GATE_PASSWORD", "YARD_PASSWORD"):
        monkeypatch.setenv(name, "x")
    assert list(read_config(Path(__file__).parents[2] / "deploy" / "cameras.yaml").cameras) == ["gate", "yard"]


def test_every_model_option_of_the_command_has_a_key():
    names = [option.name for option in watch.params]
    assert set(names[names.index("conf") :]) == ModelConfig.model_fields.keys() - {"path"}


def test_check_starts_nothing_and_finds_what_only_the_model_can_tell(run, tmp_path):
    def check(label, *arguments, status):
        camera = {"source": "0", "lines": {"gate": {"start": [0, 0], "end": [1, 1], "classes": [label]}}}
        config = write_config(
            tmp_path, {"door": camera}, model={"path": str(bundled_model()), "classes": ["nut", "bolt"]}
        )
        return run("watch", "--config", config, "--check", *arguments, status=status).output

    assert "All is in order" in check("nut", status=0)
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["cameras.yaml"]
    assert "cameras.door: 'gate' counts 'Bolts', but the model has no such class. Did you mean 'bolt'?" in check(
        "Bolts", status=2
    )
    assert "model.classes leaves it out" in check("washer", status=2)
    assert "All is in order" in check("washer", "--classes", "washer", status=0)


def test_64_cameras_with_50_zones_each_fit(tmp_path):
    points = "".join(f"\n          - [{x:.6f}, {x * x:.6f}]" for x in [number / 7 for number in range(6)])
    zones = "".join(f"\n      parking-space-{number}:\n        points:{points}" for number in range(50))
    cameras = "".join(f"\n  c{number}:\n    source: rtsp://nvr/{number}\n    zones:{zones}" for number in range(64))
    config = read(tmp_path, f"model: seg.onnx\ncameras:{cameras}")
    assert [len(camera.zones) for camera in config.cameras.values()] == [50] * 64
