"""Who gets in."""

import os

import pytest

from foveate.demo.bundled import bundled_model
from support.serving import Server

TOKEN = "0123456789abcdef"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:1", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Origin": "https://proxy.example", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "rebound.example", "Sec-Fetch-Site": "same-origin"}, 403),
        ({"Host": "127.0.0.1.example:1"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_without_a_token_other_sites_are_refused(server, jpeg, headers, status):
    assert server.client.post("/predict/conveyor-seg", content=jpeg, headers=headers).status_code == status
    assert server.client.get("/metrics", headers=headers).status_code == status
    assert server.client.get("/healthz", headers=headers).status_code == 200


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--host", "0.0.0.0"], "Set FOVEATE_TOKEN"),
        (["--host", ""], "every address"),
        (["--token", "short"], "16 or more"),
        (["--token", TOKEN, "--no-auth"], "Leave one out"),
        (["--allow-host", "http://cams.example"], "one whole name"),
        (["--allow-host", "*"], "one whole name"),
        (["other/conveyor-seg.onnx"], "the same name"),
    ],
)
def test_unsafe_settings_are_refused_before_anything_listens(run, monkeypatch, arguments, message):
    monkeypatch.setattr("foveate.serve.listening.listening", lambda *_: pytest.fail("It went on to listen."))
    assert message in run("serve", bundled_model(), *arguments, status=2).stderr


def test_an_allowed_name_lets_in_no_other(tmp_path):
    with Server(tmp_path, bundled_model(), "--allow-host", "foveate", "--allow-host", "Cams.Example:8080") as server:
        for headers, status in [
            ({"Host": "foveate:8000"}, 200),
            ({"Host": "cams.example."}, 200),
            ({"Host": "cams.example", "Origin": "http://cams.example:8080"}, 200),
            ({"Host": "other:8000"}, 403),
            ({"Host": "foveate.rebound.example"}, 403),
            ({"Host": "rebound.example", "X-Forwarded-Host": "foveate"}, 403),
            ({"Host": "foveate:8000", "Origin": "http://other.example"}, 403),
            ({"Host": "foveate:8000", "Origin": "null"}, 403),
        ]:
            for method in ("GET", "HEAD"):
                assert server.client.request(method, "/metrics", headers=headers).status_code == status, headers


def test_with_a_token_only_the_probes_and_the_empty_page_are_open(tmp_path, jpeg):
    with Server(tmp_path, bundled_model(), env=os.environ | {"FOVEATE_TOKEN": f"{TOKEN}\n"}) as server:
        for given, status in [
            ("", 401),
            (f"Bearer {TOKEN[:-1]}", 401),
            (f"Basic {TOKEN}", 401),
            (f"Bearer {TOKEN}", 200),
        ]:
            headers = {"Authorization": given, "Host": "any-name.example"}
            assert server.client.post("/predict/conveyor-seg", content=jpeg, headers=headers).status_code == status
            assert {server.client.get(path, headers=headers).status_code for path in ("/models", "/metrics")} == {
                status
            }
        for path in ("/", "/page/serve.js", "/docs", "/openapi.json", "/healthz", "/readyz"):
            response = server.client.get(path)
            assert response.status_code == 200
            assert "conveyor" not in response.text
        assert server.client.get("/page/%2e%2e/access.py").status_code == 404
        assert server.client.get("/openapi.json").json()["paths"]["/models"]["get"]["security"] == [{"token": []}]
        assert 'foveate_refusals_total{status="401"} 9.0' in server.client.get("/metrics", headers=headers).text
        assert TOKEN not in server.log()
