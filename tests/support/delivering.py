"""`watch`'s outputs without a camera or a model, and receivers for what they send."""

import json
import time
from contextlib import closing, contextmanager

from foveate.watch.config_file import read_config
from foveate.watch.outputs import Outputs
from foveate.watch.status import Status
from foveate.watch.store import Store
from support.servers import PATIENCE, wait_for, web_server
from support.watching import EVERYWHERE, write_config

LIVE = {"source": "0", "zones": EVERYWHERE}  # a camera that is never opened


def event(number, camera="a", **more):
    return {"event": "enter", "id": str(number), "camera": camera, **more}


def totals(count):
    return {"since": 1, "counts": {"all": {"enter": {"nut": count}}}}


def make_outputs(folder, wanted, cameras=None):
    wanted = {"json": None, "status": None} | wanted
    return Outputs(read_config(write_config(folder, cameras or {"a": LIVE}, wanted)))


def status_of(outputs):
    return Status(time.time(), "", "", {}, outputs.status())


def send(outputs, numbers, **more):
    for number in numbers:
        outputs.count(more.get("camera", "a"), [event(number, **more)], totals(number + 1))


def tick_until(outputs, condition):
    """Do the main loop's part until the condition holds."""
    return wait_for(lambda: outputs.tick(lambda: status_of(outputs)) or condition())


@contextmanager
def running(folder, cameras=None, **wanted):
    """Started outputs, with their state in `folder`."""
    outputs = make_outputs(folder, wanted, cameras)
    with closing(Store(folder / "state")) as store:
        outputs.start(store)
        try:
            yield outputs
        finally:
            outputs.close(time.monotonic() + PATIENCE)


class Receiver:
    """A webhook's other side. `answer` gives the HTTP status for an event's number."""

    def __init__(self, answer):
        self.answer = answer
        self.asked = []
        self.taken = []
        self.url = None

    def respond(self, request):
        number = int(json.loads(request.rfile.read(int(request.headers["Content-Length"])))["id"])
        status = self.answer(number)
        self.asked.append(number)
        if status == 200:
            self.taken.append(number)
        request.send_response(status)
        request.end_headers()


@contextmanager
def receiving(answer):
    receiver = Receiver(answer)
    with web_server(receiver.respond) as port:
        receiver.url = f"http://127.0.0.1:{port}/"
        yield receiver
