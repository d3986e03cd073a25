"""A real tritonserver gives what local inference gives."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

import foveate
from foveate.demo.bundled import bundled_model
from foveate.demo.conveyor import scene
from foveate.triton.address import TritonAddress
from foveate.triton.endpoint import InferenceEndpoint
from foveate.triton.wire import read_header, write_header
from support.compare import assert_same
from triton_server.real import ODD_NAMES, VENV, plain

OFFICIAL_CLIENT = """
import json, sys, cv2, numpy as np, tritonclient.http as triton
inputs = {
    "request": np.array([[json.dumps({"version": 1, "options": {"classes": ["bolt"]}})]], object),
    "image": cv2.imread(sys.argv[2])[None],
}
types = {"request": "BYTES", "image": "UINT8"}
tensors = [triton.InferInput(name, it.shape, types[name]).set_data_from_numpy(it) for name, it in inputs.items()]
reply = triton.InferenceServerClient(sys.argv[1]).infer("belt", tensors)
names = "xyxy", "scores", "class_ids", "mask_boxes", "mask_bits"
print(json.dumps({name: reply.as_numpy(name)[0].tolist() for name in names}))
"""


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"conf": 0.001, "max_det": 40, "multi_label": True},
        {"classes": ["nut", 2], "class_conf": {"nut": 0.9}, "iou": 0.3},
        {"agnostic": True, "merge": True, "redundant": False, "max_nms": 50},
        {"classes": []},
        {"conf": 1, "mask_recipe": "yolov5"},
    ],
    ids=str,
)
def test_detections_and_masks_are_the_same(remote, bundled, belt, options):
    found, expected = remote(belt, **options), bundled(belt, **options)
    assert_same(found, expected)
    assert found.to_dict() == expected.to_dict()
    assert bool(len(found)) == (options.get("classes") != [] and options.get("conf") != 1)


def test_yolov5_polygons_are_the_same(remote, bundled, belt):
    found, expected = (model(belt, mask_recipe="yolov5").masks.outlines() for model in (remote, bundled))
    assert len(found) > 3
    for ring, wanted in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ring, wanted)


def test_the_model_describes_itself(remote, bundled):
    assert (remote.spec, remote.options, remote.gpu) == (bundled.spec, bundled.options, None)
    assert remote.input_size((1080, 1920)) == bundled.input_size((1080, 1920))


def test_a_list_of_any_sizes_and_layouts(remote, bundled, belt):
    grey, clear = (cv2.cvtColor(belt, code) for code in (cv2.COLOR_BGR2GRAY, cv2.COLOR_BGR2BGRA))
    images = [belt[::-1, 100:500], grey, clear, belt[:1, :1], *(scene(n, (200 + n, 300)).image for n in range(8))]
    for found, expected in zip(remote(images), bundled(images), strict=True):
        assert_same(found, expected)


def test_threads_with_options_of_their_own(remote, bundled, belt):
    with ThreadPoolExecutor(12) as threads:
        results = list(threads.map(lambda most: remote(belt, max_det=most), [1, 2, 3] * 8))
    expected = bundled(belt)
    for found, most in zip(results, [1, 2, 3] * 8, strict=True):
        assert_same(found, expected[:most])


def test_the_options_of_the_command_are_the_defaults(server, belt):
    local = foveate.load(bundled_model(), conf=0.6, classes="nut", imgsz=(192, 256), tile=600)
    served = foveate.load(server.url("tuned"))
    assert (served.spec, served.options) == (local.spec, local.options)
    assert set(served(belt).labels) == {"nut"}
    assert_same(served(belt), local(belt))
    assert_same(served(belt, classes="bolt", conf=0.25), local(belt, classes="bolt", conf=0.25))
    with pytest.raises(foveate.OptionError, match="already runs on tiles"):
        foveate.load(server.url("tuned"), tile=320)


def test_a_client_can_tile(server, belt):
    served, local = (foveate.load(model, tile=600, conf=0.4) for model in (server.url("belt"), bundled_model()))
    assert_same(served(belt), local(belt))


def test_a_classifier_with_odd_class_names(server, classifier):
    found, expected = (foveate.load(model)(plain(20, 200, 30)) for model in (server.url("colours"), classifier))
    assert found.names == ODD_NAMES
    assert found.top(1)[0].name == ODD_NAMES[1]
    np.testing.assert_array_equal(found.probs, expected.probs)


def test_bad_requests_fail_alone_in_their_batch(server):
    good = write_header({})
    requests = [
        ({"request": good, "image": plain(9, 9, 200)}, 0),
        ({"request": np.array([b"\xff{"], object), "image": plain(9, 9, 9)}, "must be JSON"),
        ({"request": write_header({"version": 2}), "image": plain(9, 9, 9)}, "same version"),
        ({"request": write_header({"options": {"\ud800": 1}}), "image": plain(9, 9, 9)}, "no option"),
        ({"request": write_header({"options": {"conf": 0.5}}), "image": plain(9, 9, 9)}, "is a classifier"),
        ({"request": good, "image": plain(0, 0, 0)}, "NaN"),
        ({"request": good, "image": plain(9, 200, 9)[:7]}, 1),
        ({"request": good, "image": plain(200, 9, 9)[:, :9]}, 2),
    ]
    endpoint = InferenceEndpoint(TritonAddress.parse(server.url("patient?timeout=60")))
    with ThreadPoolExecutor(8) as threads:
        replies = [threads.submit(endpoint.exchange, tensors) for tensors, _ in requests]
    for reply, (_, expected) in zip(replies, requests, strict=True):
        if isinstance(expected, str):
            with pytest.raises(foveate.ModelError, match=expected):
                reply.result()
        else:
            assert read_header(reply.result()["reply"])["version"] == 1
            assert reply.result()["probs"].argmax() == expected
    [stats] = server.get("models/patient/stats")["model_stats"]
    assert [(batch["batch_size"], batch["compute_infer"]["count"]) for batch in stats["batch_stats"]] == [(8, 1)]


def test_the_official_client_reads_what_the_docs_say(server, bundled, belt, tmp_path):
    cv2.imwrite(tmp_path / "belt.png", belt)
    command = [VENV / "bin" / "python", "-c", OFFICIAL_CLIENT, f"127.0.0.1:{server.port}", tmp_path / "belt.png"]
    reply, expected = json.loads(subprocess.check_output(command, timeout=60)), bundled(belt, classes="bolt")
    assert len(expected) > 1
    assert_same(foveate.Detections(reply["xyxy"], reply["scores"], reply["class_ids"]), expected.replace(masks=None))
    bits = "".join(f"{byte:08b}" for byte in reply["mask_bits"])
    for (left, top, width, height), mask in zip(reply["mask_boxes"], expected.masks.dense(), strict=True):
        inside = mask[top : top + height, left : left + width]
        assert inside.sum() == mask.sum()
        assert bits[: inside.size] == "".join("01"[pixel] for pixel in inside.ravel().tolist())
        bits = bits[-(-inside.size // 8) * 8 :]


def test_f19_a_forked_worker_and_its_parent_each_get_their_own_results(server):
    program = f"""
import os, signal, foveate
from foveate.demo.conveyor import scene
model, pictures = foveate.load({server.url("belt")!r}), [scene(seed, (270, 480)).image for seed in (1, 2)]
expected = [found.to_dict() for found in model(pictures)]
is_parent = bool(os.fork())
signal.alarm(60)
assert all(found.to_dict() == expected[is_parent] for found in model([pictures[is_parent]] * 8))
assert not is_parent or os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", program], check=True)
