"""`foveate watch --port` and `--shard`, on cameras that a real server streams."""

import json
import os
import re

import cv2
import httpx
import numpy as np
import pytest
import yaml
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from foveate.demo.conveyor import clip
from support.browser import SITE, browser_page
from support.clips import write_clip
from support.proxy import PREFIX, ReverseProxy
from support.servers import PASSWORD, PATIENCE, USER, CameraServer, wait_for
from support.serving import address_in
from support.watching import Watch, write_config, write_stream

TOKEN = "0123456789abcdef"
HOSTILE = '<img src=x onerror="alert(1)">/ #?'
COUNTS_DRAWINGS = """
import foveate, sys
plot = foveate.Detections.plot
foveate.Detections.plot = lambda *arguments: (print("drawn", file=sys.stderr, flush=True), plot(*arguments))[1]
"""


@pytest.fixture(scope="module")
def cameras(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cameras")
    stream = write_stream(folder / "belt.mp4", [scene.image for scene in clip(1, 240, (216, 384))][::3])
    with CameraServer(folder) as server:
        server.start().send(stream, "private/belt")
        source = server.url("private/belt").replace("//", f"//{USER}:${{SECRET}}@")
        line = {"lines": {"gate": {"start": [0.5, 1], "end": [0.5, 0]}}}
        yield {HOSTILE: {"source": source, **line}, "dark": {"source": server.url("public/absent")}}


def watching(folder, *arguments, **options):
    return Watch(folder, "--port", 0, *arguments, env=os.environ | {"SECRET": PASSWORD}, **options)


def test_health_metrics_and_pictures_under_the_same_access_rule(cameras, tmp_path):
    write_config(tmp_path, cameras)
    with watching(tmp_path, "--token", TOKEN, prelude=COUNTS_DRAWINGS) as watch:
        watch.start()
        client = httpx.Client(base_url=address_in(watch.log), timeout=PATIENCE, trust_env=False)
        wait_for(lambda: any(event["event"] == "cross" for event in watch.events()))
        paths = "/healthz", "/readyz", "/status", "/metrics", "/picture?camera=dark"
        assert [client.get(path).status_code for path in paths] == [200, 200, 401, 401, 401]
        assert [client.head(path).status_code for path in paths] == [200, 200, 401, 401, 401]
        client.headers["Authorization"] = f"Bearer {TOKEN}"

        assert [client.head(path).status_code for path in paths] == [200, 200, 200, 200, 204]
        status, metrics = client.get("/status"), client.get("/metrics")
        assert not any(PASSWORD in response.text or USER in response.text for response in (status, metrics))
        assert {event["id"] for event in status.json()["events"] if event["event"] == "cross"}
        samples = [it for family in text_string_to_metric_families(metrics.text) for it in family.samples]
        assert {it.labels["camera"]: it.value for it in samples if it.name == "foveate_camera_online"} == {
            HOSTILE: 1,
            "dark": 0,
        }
        assert sum(it.value for it in samples if it.name == "foveate_counted_total") >= 1
        assert "drawn" not in watch.log()  # nobody has looked yet

        def picture(**query):
            return client.get("/picture", params={"camera": HOSTILE, **query})

        response = wait_for(lambda: (it := picture(width=192)).status_code == 200 and it)
        assert cv2.imdecode(np.frombuffer(response.content, np.uint8), 1).shape == (108, 192, 3)
        watch.wait_for_frames(5)
        assert watch.log().count("drawn") == 1  # nor is anything drawn ahead
        assert [picture(camera=name).status_code for name in ("dark", "other")] == [204, 404]
        assert watch.stop() == 0


def test_the_page_shows_each_camera_and_what_is_drawn_on_it_counts(cameras, tmp_path):
    path = write_config(tmp_path, cameras)
    with (
        watching(tmp_path, "--allow-host", SITE).start() as watch,
        ReverseProxy(tmp_path, address_in(watch.log)).start() as proxy,
        browser_page(tmp_path) as page,
    ):
        page.goto(f"http://{SITE}:{proxy.port}{PREFIX}/")
        live, dark = (page.locator(".camera", has=page.get_by_role("heading", name=name)) for name in (HOSTILE, "dark"))
        expect(live.locator(".figures")).to_contain_text("ms behind")
        expect(dark).to_have_attribute("data-state", "offline")
        expect(live.locator(".counts")).to_contain_text(re.compile(r"gate forward [1-9].* backward 0"))
        expect(page.locator("#events")).to_contain_text("crossed gate, forward")
        assert page.locator("img").count() == 0

        live.get_by_role("button").click()
        canvas = page.locator("#drawing")
        size = canvas.bounding_box()
        for kind, name, points in [
            ("lines", "no: #1", [(0.3, 0.05), (0.3, 0.95)]),
            ("zones", "", [(0.6, 0.1), (0.9, 0.1), (0.9, 0.9), (0.6, 0.9), (0.6, 0.1)]),
        ]:
            page.select_option("#kind", kind)
            page.fill("#name", name)
            for x, y in points:
                canvas.click(position={"x": x * size["width"], "y": y * size["height"]})
        drawn = yaml.safe_load(page.locator("#yaml").inner_text())
        np.testing.assert_allclose(drawn["zones"]["zone"]["points"], points[:4], atol=0.01)

        config = yaml.safe_load(path.read_text())
        config["cameras"][HOSTILE] |= drawn  # in place of the gate
        path.write_text(yaml.safe_dump(config))
        watch.reload()
        page.click("text=Close")
        expect(page.locator("#events")).to_contain_text("The totals of gate were closed")
        # It was drawn downwards, so its arrow is to the left.
        expect(live.locator(".counts")).to_contain_text(re.compile(r"no: #1 forward 0 · backward [1-9]"))
        expect(page.locator("#events")).to_contain_text("entered zone")
        page.set_viewport_size({"width": 360, "height": 740})
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_camera_with_pixels_that_are_not_square_is_shown_in_its_true_shape(cameras, tmp_path):
    write_config(tmp_path, {"squeezed": cameras[HOSTILE] | {"aspect": "4:3"}})
    with watching(tmp_path).start() as watch:
        address = f"{address_in(watch.log)}/picture?camera=squeezed&width=192"
        response = wait_for(
            lambda: (it := httpx.get(address, trust_env=False, timeout=PATIENCE)).status_code == 200 and it
        )
    assert cv2.imdecode(np.frombuffer(response.content, np.uint8), 1).shape == (144, 192, 3)


def test_other_sites_cannot_reach_the_cameras(cameras, tmp_path, run):
    path = write_config(tmp_path, {"dark": cameras["dark"]})
    assert (
        "FOVEATE_TOKEN" in run("watch", "--config", path, "--check", "--port", 0, "--host", "0.0.0.0", status=2).stderr
    )
    with watching(tmp_path) as watch:
        watch.start()
        address = f"{address_in(watch.log)}/picture?camera=dark"
        for headers in ({"Host": "rebound.example"}, {"Sec-Fetch-Site": "cross-site"}):
            assert httpx.get(address, headers=headers, trust_env=False).status_code == 403


def test_three_shards_cover_twelve_cameras_exactly_once(run, tmp_path, belt):
    video = write_clip(tmp_path / "belt.mp4", [cv2.resize(belt, (192, 108))] * 2)
    names = [f"camera {number:02}" for number in range(12)]
    write_config(tmp_path, dict.fromkeys(names, str(video)))
    shards = [run("watch", "--config", "cameras.yaml", "--shard", f"{k}/3", "--json", "-").stdout for k in (1, 2, 3)]
    seen = [[(it["camera"], it["frame"]) for it in map(json.loads, lines.splitlines())] for lines in shards]
    assert sorted(frame for shard in seen for frame in shard) == [(name, frame) for name in names for frame in (0, 1)]
    assert list(map(len, seen)) == [8, 8, 8]
    assert "only 12 cameras" in run("watch", "--config", "cameras.yaml", "--shard", "1/13", status=2).stderr


def test_a_disabled_camera_keeps_the_others_on_their_shards(run, tmp_path, belt):
    video = {"source": str(write_clip(tmp_path / "belt.mp4", [belt]))}
    write_config(tmp_path, {"a": video | {"enabled": False}, "b": video, "c": video, "d": video})
    assert "in order: c with" in run("watch", "--config", "cameras.yaml", "--shard", "1/2", "--check").stdout
    assert "in order: b, d with" in run("watch", "--config", "cameras.yaml", "--shard", "2/2", "--check").stdout
