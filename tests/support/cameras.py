"""Small cameras on loopback: ones that ask for a login, speak TLS, or deliver video in bursts."""

import base64
import socketserver
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import numpy as np

from support.servers import program


def numbered(number):
    """A picture whose eight stripes spell the number."""
    bits = np.unpackbits(np.uint8(number))
    return np.broadcast_to(np.repeat(255 * bits, 16)[None, :, None], (64, 128, 3)).copy()


def number_of(image):
    return int(np.packbits(image[32, 8::16, 1] > 127)[0])


def ffmpeg(*arguments):
    subprocess.run([program("ffmpeg"), "-nostdin", "-v", "error", "-y", *map(str, arguments)], check=True)


def copy_packets(source, target, keep=lambda number: True):
    """Write the video's packets again without encoding them, less those that `keep` refuses."""
    with av.open(str(source)) as old, av.open(str(target), "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for number, packet in enumerate(old.demux()):
            if packet.size and keep(number):
                packet.stream = stream
                new.mux(packet)
    return target


def self_signed(folder, name, alternative=None):
    """The paths of a new certificate and of its key."""
    paths = folder / f"{name}.pem", folder / f"{name}.key"
    command = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name}".split()
    command += ["-addext", f"subjectAltName={alternative}"] if alternative else []
    subprocess.run(
        [program("openssl"), *command, "-out", paths[0], "-keyout", paths[1]], check=True, capture_output=True
    )
    return paths


@contextmanager
def serving(server, certificate=None):
    """Run a socketserver, over TLS if it has a certificate and key, and give its port."""
    if certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*certificate)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    server.daemon_threads = True
    with server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def web_camera(content_of, certificate=None, login=None):
    """A web server that answers with `content_of(path)`: bytes, an iterator of them, or None for 404."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            allowed = not login or self.headers["Authorization"] == f"Basic {base64.b64encode(login).decode()}"
            content = content_of(self.path) if allowed else None
            with suppress(OSError):
                self.send_response(401 if not allowed else 404 if content is None else 200)
                self.send_header("WWW-Authenticate", 'Basic realm="camera"')
                if isinstance(content, bytes):
                    self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                for part in [content] if isinstance(content, bytes) else content or ():
                    self.wfile.write(part)

        def log_message(self, *details):
            pass

    return serving(ThreadingHTTPServer(("127.0.0.1", 0), Handler), certificate)


def refusing_camera(requests, *challenges, certificate=None):
    """A camera that answers all RTSP and HTTP with 401, and adds the head of each request to `requests`."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with suppress(OSError):
                while lines := list(iter(lambda: self.rfile.readline().decode().strip(), "")):
                    requests.append("\n".join(lines))
                    answer = [f"{lines[0].split()[-1]} 401 Unauthorized", "Content-Length: 0"]
                    answer += [line for line in lines if line.startswith("CSeq")]
                    answer += [f"WWW-Authenticate: {challenge}" for challenge in challenges]
                    self.wfile.write("\r\n".join([*answer, "", ""]).encode())

    return serving(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler), certificate)


class LivePlaylist:
    """HLS of the segments 0.ts, 1.ts and so on in a folder. They appear one by one, from the first request."""

    def __init__(self, folder, seconds):
        self._folder = folder
        self._seconds = seconds
        self._began = None

    def __call__(self, path):
        if path.endswith(".ts"):
            return (self._folder / path.rpartition("/")[2]).read_bytes()
        self._began = self._began or time.monotonic()
        count = min(1 + int((time.monotonic() - self._began) / self._seconds), len(list(self._folder.glob("*.ts"))))
        entries = "".join(f"#EXTINF:{self._seconds},\n{number}.ts\n" for number in range(count))
        return f"#EXTM3U\n#EXT-X-TARGETDURATION:{self._seconds}\n#EXT-X-MEDIA-SEQUENCE:0\n{entries}".encode()
