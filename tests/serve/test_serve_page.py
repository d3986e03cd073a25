"""The page of `foveate serve`, in a real browser."""

import base64
import json

import cv2
import numpy as np
from playwright.sync_api import expect

from support.browser import browser_page
from support.serving import Server

TOKEN = "0123456789abcdef"
HOSTILE = "<img src=x onerror=alert(1)>"


def test_a_picture_its_masks_and_the_slider(tmp_path, renamed, bundled, belt):
    cv2.imwrite(str(tmp_path / "belt.png"), belt)
    found, model = bundled(belt), renamed('"bolt"', json.dumps(HOSTILE))
    with Server(tmp_path, model, "--token", TOKEN) as server, browser_page(tmp_path) as page:
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(server.address)
        for token, hint in [("wrong", "Enter the server's token."), (TOKEN, "That was not it.")]:
            expect(page.locator("dialog")).to_contain_text(hint)
            page.fill("#token", token)
            page.click("dialog button")
        expect(page.locator("#device")).to_contain_text("segment on cpu")

        page.set_input_files("#file", tmp_path / "belt.png")
        expect(page.locator("#summary")).to_have_text(f"{len(found)} objects")
        assert page.locator("#found li", has_text=HOSTILE).count() == sum(found.class_ids == 2) > 0
        assert page.locator("img").count() == 0

        png = base64.b64decode(page.evaluate("document.getElementById('picture').toDataURL()").partition(",")[2])
        drawn = cv2.resize(
            cv2.imdecode(np.frombuffer(png, np.uint8), 1), belt.shape[1::-1], interpolation=cv2.INTER_AREA
        )
        changed, masks = np.abs(drawn.astype(int) - belt).max(axis=2) > 14, found.masks.dense().any(axis=0)
        in_boxes = np.zeros_like(masks)
        for x1, y1, x2, y2 in found.xyxy.astype(int):
            in_boxes[y1 + 4 : y2 - 4, x1 + 4 : x2 - 4] = True
        assert changed[masks].mean() > 0.95
        assert changed[in_boxes & ~masks].mean() < 0.25  # but for the captions, a box's corners and holes stay clear

        middle = round(float(np.median(found.scores)), 2)
        page.locator("#conf").fill(str(middle))
        expect(page.locator("#found li")).to_have_count(int(sum(found.scores > middle)))
        assert sum(found.scores > middle) < len(found)
        assert sum("/predict/" in url for url in asked) == 1
        assert all(url.startswith(server.address) for url in asked)

        page.set_input_files("#file", tmp_path / "serve.log")
        expect(page.locator("#problem")).to_contain_text("not an image")


def test_a_classifier_on_a_phone_and_the_api_docs(tmp_path, server, classifier, belt):
    cv2.imwrite(str(tmp_path / "belt.png"), belt)
    with browser_page(tmp_path, viewport={"width": 360, "height": 740}) as page:
        page.goto(server.address)
        page.select_option("#model", classifier.stem)
        page.set_input_files("#file", tmp_path / "belt.png")
        expect(page.locator("#found li")).to_have_count(5)
        expect(page.locator("#threshold")).to_be_hidden()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        page.click("text=API")
        expect(page.get_by_text("Run a model on an image")).to_be_visible()
