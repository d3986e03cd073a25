"""`foveate serve` under a path prefix, behind nginx. test_live.py has the live view there."""

import cv2
import httpx
import pytest
from playwright.sync_api import expect

from foveate.demo.bundled import bundled_model
from support.browser import SITE, browser_page
from support.proxy import PREFIX, ReverseProxy
from support.servers import PATIENCE
from support.serving import Server


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("proxy")
    with (
        Server(folder, bundled_model(), "--allow-host", SITE) as server,
        ReverseProxy(folder, server.address).start() as proxy,
    ):
        yield proxy


@pytest.fixture
def client(proxy):
    with httpx.Client(base_url=f"http://127.0.0.1:{proxy.port}{PREFIX}", timeout=PATIENCE, trust_env=False) as client:
        yield client


def test_the_page_and_the_api_docs_ask_for_nothing_outside_the_prefix(proxy, tmp_path, bundled, belt):
    cv2.imwrite(str(tmp_path / "belt.png"), belt)
    address = f"http://{SITE}:{proxy.port}{PREFIX}/"
    with browser_page(tmp_path) as page:
        answers = []
        page.on("response", answers.append)
        page.goto(address)
        expect(page.locator("#device")).to_contain_text("segment on cpu")
        page.set_input_files("#file", tmp_path / "belt.png")
        expect(page.locator("#summary")).to_have_text(f"{len(bundled(belt))} objects")

        page.click("text=API")
        page.click("text=The models that are ready")
        page.click("text=Try it out")
        page.click("text=Execute")
        expect(page.locator(".live-responses-table")).to_contain_text("conveyor-seg")
        assert [it.url for it in answers if not (it.ok and it.url.startswith(address))] == []


def test_the_page_adds_the_slash_that_a_proxy_does_not(proxy, tmp_path):
    with browser_page(tmp_path) as page:
        page.goto(f"http://127.0.0.1:{proxy.port}/bare", wait_until="commit")
        expect(page.locator("#device")).to_contain_text("segment on cpu")


def test_a_slash_too_many_keeps_the_prefix_the_query_and_the_body(client, jpeg):
    assert client.get("/docs/", follow_redirects=True).raise_for_status().url.path == f"{PREFIX}/docs"
    assert client.get("/nowhere/", follow_redirects=True).status_code == 404
    answer = client.post("/predict/conveyor-seg/?max_det=1", content=jpeg, follow_redirects=True)
    assert len(answer.json()["detections"]) == 1


def test_the_proxy_lets_through_a_large_upload_but_no_unknown_name(client, jpeg):
    assert client.post("/predict/conveyor-seg", content=jpeg + bytes(5_000_000)).json()["detections"]
    assert client.get("/models", headers={"Host": "rebound.example"}).status_code == 403
