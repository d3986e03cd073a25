"""Real servers on loopback: mediamtx fed by ffmpeg for cameras, and mosquitto for a broker."""

import base64
import getpass
import hashlib
import json
import os
import shutil
import signal
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path

from support.needs import unavailable

PATIENCE = 60  # seconds; only a test that fails ever waits this long
USER, PASSWORD = "guard", "Zq7@xK#9/v%41&y"

_PLACES = [os.environ["PATH"], "/usr/sbin", str(Path(__file__).parents[2] / ".venv" / "servers" / "bin")]
# Below the ports that the kernel hands to clients, any of which could be taken while its server is down.
_PORTS = count(20_000 + os.getpid() % 100 * 100)


def program(name):
    return shutil.which(name, path=os.pathsep.join(_PLACES)) or unavailable(f"{name} is not installed")


def wait_for(condition, patience=PATIENCE):
    """The first true value that `condition` gives."""
    end = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < end, (
            f"Gave up at {condition.__code__.co_filename}:{condition.__code__.co_firstlineno}"
        )
        time.sleep(0.02)
    return value


def free_port():
    return next(port for port in _PORTS if not _listens(port))


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Process:
    """A program that can be killed, frozen and started again. Leaving the `with` block kills it."""

    def __init__(self, *command, port=None, **options):
        self._command, self._port, self._options = list(map(str, command)), port, options
        self.process = None

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()

    def start(self):
        quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        self.process = subprocess.Popen(self._command, **quiet | self._options)
        if self._port:
            wait_for(lambda: _listens(self._port))
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)


class CameraServer(Process):
    """It serves RTSP and RTMP. Paths under private/ need USER and PASSWORD."""

    def __init__(self, folder):
        self.port, self.rtmp_port, self._senders = free_port(), free_port(), ExitStack()
        anyone = [{"action": "publish"}, {"action": "read", "path": "~^public/"}]
        settings = dict.fromkeys(["hls", "webrtc", "srt", "api", "metrics", "pprof", "playback"], False) | {
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "rtmpAddress": f"127.0.0.1:{self.rtmp_port}",
            "readTimeout": f"{PATIENCE}s",
            "authInternalUsers": [
                {"user": "any", "permissions": anyone},
                {"user": USER, "pass": f"sha256:{_digest(PASSWORD)}", "permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": {}},
        }
        config = folder / f"mediamtx-{self.port}" / "config.yml"
        config.parent.mkdir()
        config.write_text(json.dumps(settings))
        super().__init__(program("mediamtx"), config, port=self.port)

    def url(self, path):
        return f"rtsp://127.0.0.1:{self.port}/{path}"

    def send(self, clip, path, start=0):
        """Play a clip over and over at its own pace, from `start` seconds into it, without encoding it again."""
        seek = ["-ss", start] if start else []
        return self._sender(["-re", "-stream_loop", -1, *seek, "-i", clip, "-c", "copy"], path)

    def show(self, paint, path, fps=15):
        """Film whatever `paint` returns at each moment, always at one size."""
        height, width = paint().shape[:2]
        reading = f"-f rawvideo -pix_fmt bgr24 -s {width}x{height} -r {fps} -probesize 32 -i -"
        encoding = f"-c libx264 -preset ultrafast -tune zerolatency -threads 1 -crf 15 -g {fps} -pix_fmt yuv420p"
        sender = self._sender(f"{reading} {encoding}".split(), path, stdin=subprocess.PIPE, bufsize=0)

        def film():
            began = time.monotonic()
            with suppress(BrokenPipeError), sender.process.stdin as pipe:
                for number in count():
                    time.sleep(max(began + number / fps - time.monotonic(), 0))
                    pipe.write(paint().tobytes())

        threading.Thread(target=film, daemon=True).start()
        return sender

    def _sender(self, arguments, path, **options):
        sender = Process(
            program("ffmpeg"), *arguments, "-f", "rtsp", "-rtsp_transport", "tcp", self.url(path), **options
        )
        return self._senders.enter_context(sender.start())

    def kill(self):
        self._senders.close()
        super().kill()


class Broker(Process):
    def __init__(self, folder, *settings):
        self.port = free_port()
        config = folder / f"mosquitto-{self.port}.conf"
        listener = [f"user {getpass.getuser()}", f"listener {self.port} 127.0.0.1"]
        config.write_text("".join(f"{line}\n" for line in [*listener, *(settings or ["allow_anonymous true"])]))
        super().__init__(program("mosquitto"), "-c", config, port=self.port)

    def reload(self):
        self.process.send_signal(signal.SIGHUP)


class Subscriber:
    """Collects what a broker passes on under site/. Entering the `with` block connects it."""

    def __init__(self, broker, user=None):
        self._broker = broker
        self._user = user
        self._messages = []
        self._client = None

    def __enter__(self):
        self.connect()
        return self

    def __exit__(self, *error):
        self._client.disconnect()
        self._client.loop_stop()

    def connect(self):
        from paho.mqtt.client import CallbackAPIVersion, Client  # an extra, which most users of this module lack

        subscribed = []
        self._client = client = Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        client.on_message = lambda client, _, message: self._messages.append((message.topic, message.payload))
        client.on_subscribe = lambda *details: subscribed.append(True)
        client.username_pw_set(self._user)
        client.connect("127.0.0.1", self._broker.port)
        client.subscribe("site/#", qos=1)
        client.loop_start()
        wait_for(lambda: subscribed)

    def on(self, topic):
        return [payload for name, payload in self._messages if name == f"site/{topic}"]


@contextmanager
def web_server(respond):
    """The port of a server that passes each request's handler to `respond`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with suppress(ConnectionError):
                respond(self)

        do_POST = do_GET

        def log_message(self, *details):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def _digest(password):
    return base64.b64encode(hashlib.sha256(password.encode()).digest()).decode()
