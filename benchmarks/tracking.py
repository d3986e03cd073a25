"""The tracker beside the `trackers` package's ByteTrack, both scored by motmetrics."""

import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.report import Verdicts, show_table
from benchmarks.workspace import Workspace
from foveate import Detections
from foveate.tracking import Tracker

# Without their dependencies, which would put a second OpenCV over ours.
_YARDSTICKS = "trackers==2.6.1", "motmetrics==1.4.0", "pandas", "python-dateutil", "six", "xmltodict"
_TESTS = Path(__file__).parents[1] / "tests"  # they read and generate the sequences
_HEADER = ["MOTA", "ByteTrack's", "IDF1", "ByteTrack's"]
_CLIPS, _OBJECTS, _FRAMES = 3, 50, 2000


def run(workspace: Workspace, verdicts: Verdicts) -> None:
    folder = workspace.folder / "yardsticks"
    pip = sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", str(folder)
    subprocess.run([*pip, *_YARDSTICKS], check=True)
    sys.path += [str(folder), str(_TESTS)]
    scenes = import_module("tracking.scenes")

    rows = []
    for sequence in sorted(path.parent for path in workspace.assets.glob("data/mot/*/det.txt")):
        shots = scenes.mot_sequence(sequence)
        ours, theirs = _score(scenes, shots, scenes.track(shots)), _score(scenes, shots, _bytetrack(shots))
        rows.append(_row(sequence.name, ours, theirs))
        for name, figure, bar in zip(("MOTA", "IDF1"), ours, theirs, strict=True):
            verdicts.at_least(f"{name} on {sequence.name}, over ByteTrack's", figure / bar, 1)
    show_table("Tracking, each with its defaults", ["Sequence", *_HEADER], rows)

    rows = []
    for kind in (scenes.walkers, scenes.traffic, scenes.balls):
        for name, camera in scenes.CAMERAS.items():
            clips = [scenes.generated(kind, camera, workspace.seed + at) for at in range(_CLIPS)]
            ours = np.mean([_score(scenes, shots, scenes.track(shots)) for shots in clips], axis=0)
            theirs = np.mean([_score(scenes, shots, _bytetrack(shots, as_ours=True)) for shots in clips], axis=0)
            rows.append(_row(f"{kind.__name__}, {name}", ours, theirs))
    show_table("Generated clips; ByteTrack gets our threshold and the timestamps", ["Clip", *_HEADER], rows)
    verdicts.under(f"Tracking {_OBJECTS} objects, mean", 1000 * _seconds_a_frame(workspace.seed), 0.5, "ms")


def _row(name: str, ours: Any, theirs: Any) -> list[str]:
    return [name, *(f"{figure:.3f}" for pair in zip(ours, theirs, strict=True) for figure in pair)]


def _bytetrack(shots: list[Any], as_ours: bool = False) -> list[Detections]:
    from trackers import ByteTrackTracker

    thresholds = {"track_activation_threshold": 0.25, "high_conf_det_threshold": 0.25} if as_ours else {}
    tracker, results = ByteTrackTracker(frame_rate=25, **thresholds), []
    for shot in shots:
        found = tracker.update(shot.found.to_supervision(), timestamp=shot.time if as_ours else None)
        found = found[found.tracker_id >= 0]
        results.append(Detections(found.xyxy, np.ones(len(found)), np.zeros(len(found)), track_ids=found.tracker_id))
    return results


def _score(scenes: Any, shots: list[Any], results: list[Detections]) -> Any:
    """MOTA and IDF1."""
    motmetrics = import_module("motmetrics")
    tally = motmetrics.MOTAccumulator(auto_id=True)
    for shot, tracked in zip(shots, results, strict=True):
        tally.update(shot.truth.track_ids, tracked.track_ids, scenes.distances(shot.truth, tracked))
    return motmetrics.metrics.create().compute(tally, metrics=["mota", "idf1"]).to_numpy()[0]


def _seconds_a_frame(seed: int) -> float:
    """A crowd that mills about in 1080p. Some detections are weak, and in each frame a few people are missed."""
    random, count = np.random.default_rng(seed), _OBJECTS + 3
    homes, phases = random.uniform((100, 100), (1780, 880), (count, 2)), random.uniform(0, 2 * np.pi, (count, 2))
    frames = []
    for index in range(_FRAMES):
        corners = homes + 100 * np.sin(index / 50 + phases)
        xyxy = np.hstack([corners, np.add(corners, (40, 100))]) + random.normal(0, 1.5, (count, 4))
        found = Detections(xyxy, random.uniform(0.15, 0.95, count), np.zeros(count))
        frames.append(found[random.permutation(count)[:_OBJECTS]])
    tracker, start = Tracker(), time.perf_counter()
    for found in frames:
        tracker.update(found)
    return (time.perf_counter() - start) / _FRAMES
