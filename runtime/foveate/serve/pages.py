"""The page and the API's docs. Every address in them is relative, so they work under any prefix of a proxy."""

import base64
import hashlib
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline

_FILES = Path(__file__).with_name("page")
_SWAGGER_FILES = "static-offline-docs"
# Some proxies pass on /prefix as they do /prefix/, and only the browser knows which it asked for.
_ADD_SLASH = 'if (!location.pathname.endsWith("/")) location.replace(`${location.origin}${location.pathname}/`)'
_ADD_SLASH_HASH = base64.b64encode(hashlib.sha256(_ADD_SLASH.encode()).digest()).decode()
_ONLY_OUR_OWN = (
    f"default-src 'self'; script-src 'self' 'sha256-{_ADD_SLASH_HASH}'; img-src 'self' blob: data:; base-uri 'none'"
)


def app_with_pages(page: str, **settings: Any) -> FastAPI:
    """Make an app that serves the file `page` of page/ at its root, and its API's docs at /docs."""
    app = FastAPIOffline(
        docs_url=None,  # its own page has absolute addresses
        redoc_url=None,
        static_url=f"/{_SWAGGER_FILES}",
        servers=[{"url": "."}],
        **settings,
    )
    app.mount("/page", StaticFiles(directory=_FILES))

    @app.get("/", include_in_schema=False)
    def index() -> Response:
        html = (_FILES / page).read_text("utf-8").replace("</title>", f"</title>\n<script>{_ADD_SLASH}</script>")
        return HTMLResponse(html, headers={"Content-Security-Policy": _ONLY_OUR_OWN})

    @app.get("/docs", include_in_schema=False)
    async def docs() -> Response:
        return get_swagger_ui_html(
            title="foveate API",
            openapi_url="openapi.json",
            swagger_js_url=f"{_SWAGGER_FILES}/swagger-ui-bundle.js",
            swagger_css_url=f"{_SWAGGER_FILES}/swagger-ui.css",
            swagger_favicon_url=f"{_SWAGGER_FILES}/favicon.png",
            swagger_ui_parameters={"validatorUrl": None},  # or it would send our address to swagger.io
        )

    return app
