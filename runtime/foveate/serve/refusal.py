"""An answer that is not a result: always {"error": what to change}."""

from fastapi.responses import JSONResponse
from pydantic import BaseModel

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}, 503: {"Retry-After": "1"}}


class Problem(BaseModel):
    error: str


class Refusal(Exception):
    """Raised to answer a request with an HTTP status and a message that says what to change."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    def response(self) -> JSONResponse:
        message = str(self).encode(errors="replace").decode()  # it may quote the request
        return JSONResponse({"error": message}, self.status, _HEADERS.get(self.status))
