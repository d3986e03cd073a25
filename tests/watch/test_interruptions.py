"""A total changes only when something in the scene did: simulated scenes, with and without random interruptions."""

import collections
import json
from dataclasses import dataclass

import numpy as np
import pytest

from foveate import Detections, Frame, ModelSpec
from foveate.options import Options
from foveate.sources.feed import Shot
from foveate.watch.config import CameraConfig
from foveate.watch.counting import Counting

HEIGHT, WIDTH = 720, 1280
FPS, SECONDS = 10, 60
NAMES = "person", "car", "dog"
EPOCH = 1_900_000_000
LONGEST_GAP = 3.5  # seconds; nothing gets from the frame's edge to a place in that time
CONFIG = CameraConfig.model_validate(
    {
        "source": "0",
        "lines": {"gate": {"start": [0.5, 1], "end": [0.5, 0]}},
        "zones": {
            "middle": {"points": [[0.4, 0], [0.6, 0], [0.6, 0.8], [0.4, 0.8]]},
            "strip": {"points": [[0.45, 0], [0.46, 0], [0.46, 0.8], [0.45, 0.8]]},
            "all": {"points": [[0, 0], [1, 0], [1, 1], [0, 1]]},
        },
    }
)
INTERRUPTIONS = "reconnect", "reload", "restart", "crash", "resolution", "slow spell", "long outage"


@dataclass
class World:
    """Things that park along the bottom, one of them on the line, and others that cross in lanes and may pause."""

    random: np.random.Generator

    def __post_init__(self):
        random, count = self.random, 12
        lanes = np.arange(count) % 4
        self.speeds = np.array([80, -70, 60, -85])[lanes] * random.uniform(0.97, 1.03, count)
        self.midway = 14 + 10 * (np.arange(count) // 4) + random.uniform(0, 4, count)  # when each is at the line
        self.rows = 130 + 130 * lanes
        self.parked = np.array([[x, 690] for x in (200, 300, 640, 900, 1000)])
        self.classes = random.integers(0, 2, count + len(self.parked))
        self.sizes = np.array([[40, 100], [90, 60]])[self.classes]

    def detect(self, time, scale, names):
        """As a detector would: boxes wobble, and one in twenty is missed."""
        moving = np.column_stack([WIDTH / 2 + self.speeds * (time - self.midway), self.rows])
        feet = np.vstack([moving, self.parked])
        boxes = np.hstack([feet - self.sizes * [0.5, 1], feet + self.sizes * [0.5, 0]])
        boxes += self.random.normal(0, 0.01, boxes.shape) * np.tile(self.sizes, 2)
        seen = (boxes[:, 0] > 0) & (boxes[:, 2] < WIDTH) & (self.random.random(len(boxes)) > 0.05)
        class_ids = np.array([names.index(name) for name in NAMES])[self.classes]
        scores = self.random.uniform(0.6, 0.95, len(boxes))
        return Detections(boxes[seen] * np.tile(scale, 2), scores[seen], class_ids[seen], names=names)

    def totals(self):
        """From the paths alone."""
        labels = np.array(NAMES)[self.classes]
        moving = labels[: len(self.speeds)]
        counts = {
            "gate": {"forward": moving[self.speeds > 0], "backward": moving[self.speeds < 0]},
            "middle": {"enter": moving},
            "strip": {"enter": moving},
            "all": {"enter": labels},
        }
        return {
            place: {way: dict(collections.Counter(it.tolist())) for way, it in ways.items()}
            for place, ways in counts.items()
        }


class Box:
    """A camera's counting, saved as `watch` saves it: with each event, and every two seconds."""

    def __init__(self):
        self.events, self.names, self.scale = [], NAMES, np.ones(2)
        self.boot(json.dumps({"since": EPOCH}), uptime=0)

    def boot(self, saved, uptime):
        self.disk, self.saved_at, self.uptime = saved, -np.inf, uptime
        self.counting = Counting("camera", json.loads(saved), None)
        self.reload(self.names, 0.25)

    def reload(self, names, conf):
        self.names, spec = names, ModelSpec("detect", names, (64, 64), "yolov8")
        assert self.counting.configure(CONFIG, Options.of(spec).updated({"conf": conf}, spec), EPOCH) == []

    def see(self, world, scene_time, time):
        size = round(HEIGHT * self.scale[1]), round(WIDTH * self.scale[0])
        found = world.detect(scene_time, self.scale, self.names)
        shot = Shot(self.uptime + time, Frame(np.broadcast_to(np.uint8(0), (*size, 3)), "", 0, EPOCH + time))
        events = self.counting.update(self.counting.tracker.update(found, self.counting.time_of(shot), size), shot)
        self.events += events
        if events or time - self.saved_at > 2:
            self.disk, self.saved_at = json.dumps(self.counting.save()), time


def watch(seed, interrupted):
    world, random, box = World(np.random.default_rng(seed)), np.random.default_rng([seed, 1]), Box()
    time = frozen = slow_until = 0.0
    calm_until = 2.0
    while time < SECONDS:
        box.see(world, time, time + frozen)
        time += 0.8 if time < slow_until else 1 / FPS
        if not interrupted or time < calm_until or random.random() > 0.1:
            continue
        match kind := random.choice(INTERRUPTIONS):
            case "reload":
                box.reload(tuple(random.permutation(NAMES).tolist()), random.uniform(0.2, 0.4))
            case "restart":
                box.boot(json.dumps(box.counting.save(is_final=True)), random.uniform(-1e4, 1e4))
            case "crash":
                box.boot(box.disk, random.uniform(-1e4, 1e4))
            case "resolution":
                box.scale = random.choice([0.5, 0.75, 1, 1.5], 2)
            case "slow spell":
                slow_until = time + 4
            case "long outage" if time < 3 or time > 52:  # while only the parked are there
                frozen += random.uniform(20, 1e5)
        time += random.uniform(0, LONGEST_GAP - 2 * (kind == "crash"))
        calm_until = time + 2.5
    return world, box


@pytest.mark.parametrize("seed", range(20))
def test_an_interrupted_scene_has_the_totals_of_the_uninterrupted_one(seed):
    world, calm = watch(seed, interrupted=False)
    _, box = watch(seed, interrupted=True)
    assert box.counting.totals.counts == calm.counting.totals.counts == world.totals()

    visits = collections.Counter((it["event"], it.get("zone"), it["track_id"]) for it in box.events)
    assert set(visits.values()) == {1}
    staying = [key[1:] for key in visits if key[0] == "enter" and ("leave", *key[1:]) not in visits]
    assert [zone for zone, _ in staying] == ["all"] * len(world.parked)
