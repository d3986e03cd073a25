"""Why a camera can't be opened, where FFmpeg says only "Unauthorized" or "Input/output error"."""

import re
import ssl
from contextlib import suppress
from urllib.parse import quote, urlsplit

import av

from foveate.sources.connection import URL_SIGNS, Connection, is_secure

_LONGEST_LOGIN = {"rtsp": 127, "rtmp": 99, "http": 1023}  # bytes that FFmpeg keeps of USER:PASSWORD
_KNOWS_SHA_DIGEST = av.library_versions["libavformat"] >= (63, 16)  # PyAV 19.1
_LONGEST_ANSWER = 16_384


def login_problem(url: str) -> str | None:
    """Say what is wrong with a login that FFmpeg would cut short, which the camera would count as a wrong password."""
    length = len(urlsplit(url).netloc.rpartition("@")[0].encode())
    if length <= (most := _LONGEST_LOGIN[url[:4]]):
        return None
    return (
        f"its user name and password are too long for FFmpeg: {length} bytes, and it takes {most}. "
        "Each of % / ? # @ [ ] and a space counts as three. Give it a shorter password."
    )


def why_unauthorized(url: str, connection: Connection) -> str:
    """Say why a camera refused its login.

    The camera is asked which logins it takes. That sends no password, so it counts as no attempt.
    """
    digests = re.findall(r"(?im)^WWW-Authenticate:\s*Digest\b(.*)", _challenge(url, connection))
    algorithm = re.search(r"(?i)algorithm\s*=\s*\"?(SHA[\w-]{1,16})", digests[-1]) if digests else None  # FFmpeg's pick
    if algorithm and not _KNOWS_SHA_DIGEST:
        return (
            f"it asks for {algorithm[1]} Digest authentication, which this FFmpeg can't answer. "
            "Set the camera's digest algorithm to MD5, or install PyAV 19.1 or later."
        )
    if "@" not in urlsplit(url).netloc:
        return "it refused the user name or password, or needs them: the address has no USER:PASSWORD@."
    return "it refused the user name or password."


def certificate_problem(url: str, connection: Connection) -> str | None:
    """Say what is wrong with the camera's certificate, if anything is."""
    if not (is_secure(url) and connection.verify):
        return None
    with suppress(OSError):
        try:
            connection.open(url).close()
        except ssl.SSLCertVerificationError as error:
            return untrusted(error)
    return None


def untrusted(error: ssl.SSLCertVerificationError) -> str:
    """Say that a certificate is not trusted, and what to do about it."""
    return (
        f"its certificate is not trusted ({error.verify_message.rstrip('.')}). "
        "Give the camera's own certificate, or its issuer's, as `ca_file`, or set `verify: false`."
    )


def _challenge(url: str, connection: Connection) -> str:
    """Return the head of the camera's answer to a request with no login, or "" if it gives none."""
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2]
    path = quote(url.partition(parts.netloc)[2] or "/", safe=URL_SIGNS)
    if parts.scheme.startswith("rtsp"):
        request = f"DESCRIBE {parts.scheme}://{host}{path} RTSP/1.0\r\nCSeq: 1\r\nAccept: application/sdp\r\n\r\n"
    else:
        request = f"GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n"
    head = b""
    with suppress(OSError), connection.open(url) as camera:
        camera.sendall(request.encode())
        while b"\r\n\r\n" not in head and len(head) < _LONGEST_ANSWER and (more := camera.recv(4096)):
            head += more
    return head.decode("latin-1")
