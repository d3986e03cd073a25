"""Starting, overload, failure and stopping."""

import os
import socket
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPConnection

import httpx
import pytest

from foveate.demo.bundled import bundled_model
from support.servers import PATIENCE, wait_for
from support.serving import Server
from support.watching import resources

MODEL, PREDICT = bundled_model(), "/predict/conveyor-seg"
# The named function waits for as long as the file "hold" exists.
HELD = """
import os, time, foveate.loading, foveate.pipelines.host
def held(function):
    def call(*arguments, **keywords):
        while os.path.exists("hold"):
            time.sleep(0.01)
        return function(*arguments, **keywords)
    return call
{0} = held({0})
"""
HELD_RUNS = HELD.format("foveate.pipelines.host.HostPipeline.run")


def in_hand(server):
    return float(server.client.get("/metrics").text.partition("\nfoveate_requests_in_hand ")[2].split()[0])


def test_f18_it_is_alive_but_not_ready_while_a_model_loads(tmp_path, jpeg):
    (tmp_path / "hold").touch()
    with Server(tmp_path, MODEL, prelude=HELD.format("foveate.loading.load"), ready=False) as server:
        assert [server.client.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        early = server.client.post(PREDICT, content=jpeg)
        assert (early.status_code, early.headers["Retry-After"]) == (503, "1")
        (tmp_path / "hold").unlink()
        wait_for(lambda: server.client.get("/readyz").is_success)
        assert server.client.post(PREDICT, content=jpeg).is_success


def test_a_model_that_cannot_load_and_a_port_that_is_taken_end_it(run, server):
    assert "absent.onnx" in run("serve", "absent.onnx", "--port", 0, status=1).stderr
    assert "Choose another" in run("serve", MODEL, "--port", httpx.URL(server.address).port, status=1).stderr


def test_a_full_queue_answers_503_and_shutdown_finishes_what_is_in_it(tmp_path, jpeg):
    with Server(tmp_path, MODEL, "--queue", 3, prelude=HELD_RUNS) as server, ThreadPoolExecutor(3) as threads:
        (tmp_path / "hold").touch()
        try:
            waiting = [threads.submit(server.client.post, PREDICT, content=jpeg) for _ in range(3)]
            wait_for(lambda: in_hand(server) == 3)
            extra = server.client.post(PREDICT, content=jpeg)
            assert (extra.status_code, extra.headers["Retry-After"]) == (503, "1")
            server.process.terminate()
            wait_for(lambda: socket.socket().connect_ex(("127.0.0.1", httpx.URL(server.address).port)))
        finally:
            (tmp_path / "hold").unlink()
        assert all(answer.result().json()["detections"] for answer in waiting)
        assert server.process.wait(PATIENCE) == 0


def test_at_ten_times_the_load_memory_is_flat_and_every_request_is_answered(tmp_path, jpeg):
    body = jpeg + bytes(1_000_000)
    with Server(tmp_path, MODEL, "--queue", 4) as server, ThreadPoolExecutor(40) as threads:

        def flood(count):
            return Counter(threads.map(lambda _: server.client.post(PREDICT, content=body).status_code, range(count)))

        flood(200)
        before = resources(server.process.pid)[0]
        statuses = flood(800)
        assert statuses.keys() == {200, 503}
        assert resources(server.process.pid)[0] < before + 60  # MB; 800 were sent
        assert in_hand(server) == 0


def test_callers_that_hang_up_give_their_places_back(server):
    for _ in range(3):
        with socket.create_connection(("127.0.0.1", httpx.URL(server.address).port)) as caller:
            caller.sendall(f"POST {PREDICT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999\r\n\r\nsome".encode())
            wait_for(lambda: in_hand(server) == 1)
        wait_for(lambda: in_hand(server) == 0)


def test_nothing_is_run_for_a_caller_that_has_gone_and_silent_ones_are_closed(tmp_path, jpeg, clock):
    with Server(tmp_path, MODEL, "--threads", 1, prelude=clock.prelude + HELD_RUNS) as server:
        address = "127.0.0.1", httpx.URL(server.address).port
        request = f"POST {PREDICT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(jpeg)}\r\n\r\n".encode() + jpeg
        server.client.headers["Connection"] = "close"  # or the server might close one just as it is used again
        (tmp_path / "hold").touch()
        callers = []
        for count in range(1, 6):
            callers.append(socket.create_connection(address, PATIENCE))
            callers[-1].sendall(request)
            wait_for(lambda count=count: in_hand(server) == count)
        with socket.create_connection(address, PATIENCE) as silent, suppress(ConnectionResetError):
            assert in_hand(server) == 5  # by its answer, the silent one has been accepted
            clock.advance(61)
            assert silent.recv(1) == b""
        for caller in callers[1:]:
            caller.close()
        wait_for(lambda: in_hand(server) == 1)
        (tmp_path / "hold").unlink()
        with callers[0] as patient:  # it has outwaited the silent one
            assert patient.recv(12) == b"HTTP/1.1 200"
        assert "Traceback" not in server.log()


def test_an_idle_connection_lasts_a_minute_from_its_last_answer(tmp_path, clock):
    with Server(tmp_path, MODEL, prelude=clock.prelude) as server:
        server.client.headers["Connection"] = "close"
        idle, unfinished = (HTTPConnection("127.0.0.1", httpx.URL(server.address).port, PATIENCE) for _ in range(2))
        for seconds in (50, 50, 50, 0):
            for caller in (idle, unfinished):
                caller.request("GET", "/healthz")  # on a closed socket this fails, and doesn't connect again
                assert caller.getresponse().read() == b'{"status":"ok"}'
            clock.advance(seconds)
            assert server.client.get("/healthz").is_success  # by this answer, the timers that were due have run
        unfinished.sock.sendall(b"GET /hea")
        assert server.client.get("/healthz").is_success
        clock.advance(61)
        for caller in (idle, unfinished):
            with caller.sock as connection, suppress(ConnectionResetError):
                connection.settimeout(PATIENCE / 2)  # less than the real minute
                assert connection.recv(1) == b""


def test_a_stalled_run_ends_the_process(tmp_path, jpeg, clock):
    with Server(tmp_path, MODEL, prelude=clock.prelude + HELD_RUNS) as server:
        (tmp_path / "hold").touch()
        with pytest.raises(httpx.ReadTimeout):
            server.client.post(PREDICT, content=jpeg, timeout=0.3)
        wait_for(lambda: clock.advance(10) or server.process.poll() is not None)
        assert server.process.wait(PATIENCE) == 1
        assert "Inference has stalled" in server.log()


def test_f29_threads_follow_the_cpu_set_and_can_be_overridden(tmp_path, jpeg):
    one_core = f"import os; os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])"
    for arguments, threads in [((), "1 thread)"), (("--threads", 3), "3 threads)")]:
        with Server(tmp_path, MODEL, *arguments, prelude=one_core) as server:
            assert server.client.get("/models").json()[0]["device"].endswith(threads)
            assert server.client.post(PREDICT, content=jpeg).is_success
            assert "affinity" not in server.log()


def test_f30_it_serves_with_nowhere_to_write(tmp_path, jpeg):
    """Even root can't make a folder inside a file. The large form would otherwise be spooled to disk."""
    (nowhere := tmp_path / "file").touch()
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "FOVEATE_CACHE"], str(nowhere / "below"))
    no_temporary_files = f"import tempfile; tempfile.tempdir = {str(nowhere / 'below')!r}"
    with Server(tmp_path, MODEL, prelude=no_temporary_files, env=os.environ | places) as server:
        assert server.client.post(PREDICT, files={"file": jpeg + bytes(5_000_000)}).json()["detections"]


def test_without_the_extra_it_names_it():
    code = "import sys; sys.modules['starlette'] = None\nfrom foveate.cli.main import main\nmain()"
    done = subprocess.run([sys.executable, "-c", code, "serve", MODEL], capture_output=True, text=True)
    assert (done.returncode, "pip install '.[serve]'" in done.stderr) == (1, True)
