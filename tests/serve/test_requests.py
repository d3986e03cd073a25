"""What the server answers, over real HTTP."""

import base64
import gzip
import io
import json
import struct
import subprocess
import sys
import urllib.request
import zlib
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import PIL.Image
import pytest
from prometheus_client.parser import text_string_to_metric_families

from foveate.demo.bundled import bundled_model
from foveate.demo.conveyor import scene
from foveate.serve.schema import Record

PREDICT = "/predict/conveyor-seg"


def predicted(run, model, path, *options):
    return json.loads(run("predict", model, path, *options, "--json", "-").stdout)


def test_results_equal_predicts(server, run, jpeg, classifier, tmp_path):
    (tmp_path / "a.jpg").write_bytes(jpeg)
    expected = predicted(run, bundled_model(), "a.jpg")
    assert len(expected["detections"]) > 5
    assert server.client.post(PREDICT, files={"file": ("a.jpg", jpeg)}).json() == expected
    assert server.client.post(PREDICT, content=jpeg).json() == expected | {"source": ""}
    as_curl_does = {"Content-Type": "application/x-www-form-urlencoded"}
    assert server.client.post(PREDICT, content=jpeg, headers=as_curl_does).json() == expected | {"source": ""}

    options = {"conf": 0.1, "iou": 0.5, "classes": "nut,2", "max_det": 4}
    flags = [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", value)]
    answer = server.client.post(PREDICT, params=options, files={"image": ("a.jpg", jpeg)}).json()
    assert answer == predicted(run, bundled_model(), "a.jpg", *flags) != expected
    top = server.client.post(f"/predict/{classifier.stem}", files={"file": ("a.jpg", jpeg)}).json()
    assert top == predicted(run, classifier, "a.jpg")
    for record in (expected, top):  # the docs' schema has every key
        assert Record.model_validate(record).model_dump(mode="json", by_alias=True, exclude_none=True) == record


def test_concurrent_requests_each_get_their_own_result(server, bundled):
    images = [cv2.imencode(".png", scene(seed, (200 + 20 * seed, 400)).image)[1].tobytes() for seed in range(12)]
    with ThreadPoolExecutor(6) as threads:
        answers = list(threads.map(lambda image: server.client.post(PREDICT, content=image).json(), images))
    assert [answer["detections"] for answer in answers] == [it.to_dict()["detections"] for it in bundled(images)]


def png_header(width, height):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)) + chunk(b"IDAT")
    )


FORM = {"Content-Type": "multipart/form-data; boundary=x"}
BAD_UPLOADS = {
    "empty": (lambda jpeg: {"content": b""}, 400, "is empty"),
    "text": (lambda jpeg: {"content": b"hello"}, 415, "not an image"),
    "a path": (lambda jpeg: {"content": b"a.jpg"}, 415, "not an image"),
    "base64": (lambda jpeg: {"json": {"image": base64.b64encode(jpeg).decode()}}, 415, "base64"),
    "gzip": (lambda jpeg: {"content": gzip.compress(jpeg), "headers": {"Content-Encoding": "gzip"}}, 415, "Encoding"),
    "cut short": (lambda jpeg: {"content": png_header(100, 100)}, 400, "damaged"),
    "no form": (lambda jpeg: {"content": jpeg, "headers": FORM}, 400, "form"),
    "no boundary": (
        lambda jpeg: {"content": jpeg, "headers": {"Content-Type": "multipart/form-data"}},
        400,
        "boundary",
    ),
    "empty form": (lambda jpeg: {"content": b"--x--\r\n", "headers": FORM}, 400, "no whole file"),
    "two files": (lambda jpeg: {"files": {"a": jpeg, "b": jpeg}}, 400, "the one file"),
    "a field": (lambda jpeg: {"files": {"a": jpeg}, "data": {"conf": "0.5"}}, 400, "Options go in the URL"),
    "large": (lambda jpeg: {"content": jpeg + bytes(3_000_000)}, 413, "over 3 MB"),
    "large, in chunks": (lambda jpeg: {"content": iter([jpeg, *[bytes(500_000)] * 7])}, 413, "over 3 MB"),
    "many pixels": (lambda jpeg: {"content": png_header(3000, 2000)}, 413, "3000x2000"),
    "a bomb": (lambda jpeg: {"content": png_header(60_000, 60_000)}, 413, "60000x60000"),
}


@pytest.mark.parametrize("case", BAD_UPLOADS)
def test_f34_a_bad_upload_says_what_to_change_and_the_next_one_works(server, jpeg, case):
    request, status, message = BAD_UPLOADS[case]
    response = server.client.post(PREDICT, **request(jpeg))
    assert (response.status_code, list(response.json())) == (status, ["error"])
    assert message in response.json()["error"]
    assert server.client.post(PREDICT, content=jpeg).json()["detections"]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("conf=2", "conf: Input should be less than or equal to 1"),
        ("conf=nan", "conf: "),
        ("conf=0.0001", "at least 0.01"),
        ("max_det=301", "at most 300"),
        ("classes=nutt", "Did you mean 'nut'?"),
        ("classes=,", "is empty"),
        ("imgsz=8192", "imgsz: Extra inputs are not permitted"),
        ("source=/etc/passwd", "source: Extra inputs"),
    ],
)
def test_only_a_few_bounded_options_can_be_set(server, jpeg, query, message):
    response = server.client.post(f"{PREDICT}?{query}", content=jpeg)
    assert response.status_code == 422
    assert message in response.json()["error"]


def test_a_caller_that_closes_its_connection_still_hears_why_it_was_refused(server):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for path, status in [(PREDICT, 413), ("/predict/other", 404)]:
        with pytest.raises(urllib.error.HTTPError) as caught:
            opener.open(server.address + path, bytes(30_000_000))
        assert (caught.value.code, list(json.load(caught.value))) == (status, ["error"])


def test_a_turned_photo_gives_the_upright_result(server, belt, bundled):
    (exif := PIL.Image.Exif())[0x0112] = 6
    PIL.Image.fromarray(np.rot90(belt[..., ::-1])).save(file := io.BytesIO(), "PNG", exif=exif)
    assert (
        server.client.post(PREDICT, content=file.getvalue()).json()["detections"]
        == bundled(belt).to_dict()["detections"]
    )


@pytest.mark.parametrize(
    ("kind", "mode"), [("JPEG", "CMYK"), ("PNG", "P"), ("TIFF", "RGBA"), ("WEBP", "L"), ("BMP", "L")]
)
def test_f26_an_upload_is_read_as_its_file_is(server, belt, bundled, kind, mode):
    PIL.Image.fromarray(belt[:200, :400, ::-1]).convert(mode).save(file := io.BytesIO(), kind)
    expected = bundled(PIL.Image.open(file)).to_dict()["detections"]
    assert server.client.post(PREDICT, content=file.getvalue()).json()["detections"] == expected != []


def test_a_12_bit_upload_needs_its_bit_depth(server, belt, bundled):
    png = cv2.imencode(".png", belt.astype(np.uint16) * 16)[1].tobytes()
    refused = server.client.post(PREDICT, content=png)
    assert (refused.status_code, "bit_depth" in refused.json()["error"]) == (422, True)
    answer = server.client.post(PREDICT, params={"bit_depth": 12}, content=png).json()
    assert answer["detections"] == bundled(belt).to_dict()["detections"]


def test_models_metrics_and_wrong_addresses(server, jpeg, classifier):
    def counted(status):
        samples = (
            it for family in text_string_to_metric_families(server.client.get("/metrics").text) for it in family.samples
        )
        labels = {"model": "conveyor-seg", "status": status}
        return sum(it.value for it in samples if (it.name, it.labels) == ("foveate_requests_total", labels))

    before = counted("200"), counted("415")
    for body in (jpeg, jpeg, b"hello"):
        server.client.post(PREDICT, content=body)
    assert (counted("200"), counted("415")) == (before[0] + 2, before[1] + 1)
    listed = server.client.get("/models").json()
    assert [(it["name"], it["task"]) for it in listed] == [("conveyor-seg", "segment"), (classifier.stem, "classify")]
    assert "conveyor-seg" in server.client.post("/predict/other", content=jpeg).json()["error"]
    assert "other" not in server.client.get("/metrics").text
    assert (server.client.get(PREDICT).status_code, server.client.get("/nowhere").status_code) == (405, 404)
    assert "//" not in server.client.get("/docs").text.replace("<!--", "")  # nothing from another host


@pytest.mark.parametrize(
    "path", ["/", "/healthz", "/readyz", "/models", "/metrics", "/docs", "/page/serve.js", "/none"]
)
def test_head_is_get_without_the_body(server, path):
    head = server.client.head(path)
    got = server.client.get(path)  # on the same connection, where a stray body would be taken for its answer
    assert (head.status_code, head.headers["Content-Type"]) == (got.status_code, got.headers["Content-Type"])
    assert got.status_code == (404 if path == "/none" else 200)
    assert int(head.headers["Content-Length"]) == pytest.approx(len(got.content), rel=0.1)


def test_schemathesis_finds_no_server_error(server, tmp_path):
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"path.name" = "conveyor-seg"\n')
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    command = [sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()", "run"]
    command += [f"{server.address}/openapi.json", "--checks", checks, "--max-examples", "100", "--seed", "1"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert 'model="conveyor-seg",status="415"' in server.client.get("/metrics").text  # so it got as far as decoding
