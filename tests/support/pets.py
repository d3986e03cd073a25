"""Random lines and zones on PETS 2009, and what they count by its labels and by `foveate watch`."""

import json
import subprocess
import sys
from collections import Counter

import cv2
import numpy as np

from support.cameras import ffmpeg
from support.watching import write_config

HEIGHT, WIDTH, FPS = 576, 768, 10
LINES, ZONES = 10, 3


def places(seed):
    """As a camera's config has them. They lie on the part of the picture where people walk."""
    random, lines, zones = np.random.default_rng(seed), {}, {}
    for number in range(LINES):
        middle, angle = random.uniform((0.2, 0.3), (0.8, 0.7)), random.uniform(0, np.pi)
        half = random.uniform(0.15, 0.4) * np.array([np.cos(angle), np.sin(angle)])
        start, end = np.clip([middle - half, middle + half], 0, 1).tolist()
        lines[f"line {seed}.{number}"] = {"start": start, "end": end, "classes": ["person"]}
    for number in range(ZONES):
        middle, half = random.uniform((0.25, 0.3), (0.8, 0.65)), random.uniform(0.08, 0.2, 2)
        corners = np.clip(middle + half * [[-1, -1], [1, -1], [1, 1], [-1, 1]], 0, 1).tolist()
        zones[f"zone {seed}.{number}"] = {"points": corners, "classes": ["person"]}
    return {"lines": lines, "zones": zones}


def labelled_totals(assets, lines, zones):
    """By (place, way). Each person is the middle of their box's bottom edge, and every step over an edge counts."""
    rows = np.loadtxt(assets / "data" / "mot" / "PETS09-S2L1" / "gt.txt", delimiter=",")
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    totals = Counter()
    for person in np.unique(rows[:, 1]):
        left, top, width, height = rows[rows[:, 1] == person, 2:6].T
        feet = np.clip((left + width / 2) / WIDTH, 0, 1) + 1j * np.clip((top + height) / HEIGHT, 0, 1)
        for name, line in lines.items():
            # Turned and scaled so that the line runs from 0 to 1 on the real axis.
            path = (feet - complex(*line["start"])) / (complex(*line["end"]) - complex(*line["start"]))
            over = np.flatnonzero(np.diff(path.imag > 0))
            before, after = path[over], path[over + 1]
            along = before.real + (after - before).real * before.imag / (before - after).imag
            between = (along >= 0) & (along <= 1)
            totals[name, "forward"] += int((between & (after.imag > 0)).sum())
            totals[name, "backward"] += int((between & (after.imag <= 0)).sum())
        for name, zone in zones.items():
            inside = [cv2.pointPolygonTest(np.float32(zone["points"]), (it.real, it.imag), False) >= 0 for it in feet]
            totals[name, "enter"] += int((np.diff([0, *inside]) > 0).sum())
    return totals


def video_at(assets, fps, folder):
    """vtest.avi, with only some of its frames if `fps` is lower than its own. They are kept without loss."""
    video = assets / "data" / "video" / "vtest.avi"
    if fps == FPS:
        return video
    every = f"select=not(mod(n\\,{round(FPS / fps)}))"
    ffmpeg("-i", video, "-vf", every, "-r", fps, "-c:v", "ffv1", path := folder / f"vtest-{fps}.mkv")
    return path


def watched_totals(model, video, lines, zones, folder):
    """By (place, way), from the command. `folder` must be new."""
    folder.mkdir()
    cameras = {"pets": {"source": str(video), "lines": lines, "zones": zones}}
    config = write_config(folder, cameras, {"json": None}, model={"path": str(model), "device": "cpu"})
    subprocess.run([sys.executable, "-m", "foveate", "watch", "--config", config], check=True, capture_output=True)
    counts = json.loads((folder / "status.json").read_text())["cameras"]["pets"]["totals"]["counts"]
    return Counter({(name, way): it["person"] for name, ways in counts.items() for way, it in ways.items()})


def error(totals, truth, names):
    """The summed absolute error over the named places and their ways, and the labels' own sum."""
    keys = [key for key in truth if key[0] in names]
    return sum(abs(totals[key] - truth[key]) for key in keys), sum(truth[key] for key in keys)
