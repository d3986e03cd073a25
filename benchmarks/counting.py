"""`watch`'s totals against the labels of PETS 2009, beside Ultralytics' trackers with supervision's zones."""

from collections import Counter
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from benchmarks.report import Verdicts, show_table
from benchmarks.workspace import Workspace
from support import pets

Totals: TypeAlias = Counter[tuple[str, str]]  # by place and way

_MODEL = "yolo26n"
_RATES = 10, 2.5
_SETS = 10  # of ten lines and three zones: the seed's own, and those of the seeds after it
_TARGET = 7  # percent
_TRACKERS = {"BoT-SORT": "botsort.yaml", "ByteTrack": "bytetrack.yaml"}
_STEADY_FRAMES = 1, 3  # LineZone's minimum_crossing_threshold: its default, and one that ignores flicker


def run(workspace: Workspace, verdicts: Verdicts) -> None:
    sets = [pets.places(workspace.seed + number) for number in range(_SETS)]
    lines = {name: line for places in sets for name, line in places["lines"].items()}
    zones = {name: zone for places in sets for name, zone in places["zones"].items()}
    truth = pets.labelled_totals(workspace.assets, lines, zones)

    rows = []
    for fps in _RATES:
        video = pets.video_at(workspace.assets, fps, workspace.folder)
        ours = pets.watched_totals(workspace.our_export(_MODEL), video, lines, zones, workspace.folder / f"pets-{fps}")
        rows.append([f"foveate, {fps} fps", *_figures(ours, truth, sets)])
        for kind, names in sets[0].items():
            wrong, true = pets.error(ours, truth, names)
            verdicts.under(f"Error of the seed's {kind} at {fps} fps", 100 * wrong / true, _TARGET, "%")
        for name, settings in _TRACKERS.items():
            tracks = _peer_tracks(workspace.checkpoint(_MODEL), video, settings)
            tries = [_peer_crossings(tracks, lines, frames) for frames in _STEADY_FRAMES]
            best = min(tries, key=lambda totals: pets.error(totals, truth, lines)[0])
            rows.append([f"{name}, {fps} fps", *_figures(best + _peer_entries(tracks, zones), truth, sets)])
    header = [
        f"{kind}: {what}" for kind in ("Lines", "Zones") for what in ("this seed", "all", f"sets within {_TARGET}%")
    ]
    show_table(f"Summed absolute error against the labels, over {_SETS} sets of places", ["", *header], rows)


def _figures(totals: Totals, truth: Totals, sets: list[Any]) -> list[str]:
    figures = []
    for kind in ("lines", "zones"):
        wrong, true = np.transpose([pets.error(totals, truth, places[kind]) for places in sets])
        within = (100 * wrong < _TARGET * true).sum()
        figures += [f"{wrong[0]} of {true[0]}", f"{wrong.sum() / true.sum():.1%}", f"{within} of {len(sets)}"]
    return figures


def _peer_tracks(checkpoint: Path, video: Path, settings: str) -> list[Any]:
    """Track the people of each frame, as supervision's detections."""
    import supervision
    import ultralytics

    results = ultralytics.YOLO(checkpoint).track(video, tracker=settings, classes=[0], stream=True, verbose=False)
    frames = [supervision.Detections.from_ultralytics(result) for result in results]
    return [found for found in frames if found.tracker_id is not None]


def _peer_crossings(tracks: list[Any], lines: dict[str, Any], steady_frames: int) -> Totals:
    import supervision

    totals: Totals = Counter()
    for name, line in lines.items():
        ends = [supervision.Point(*_pixels(line[end])) for end in ("start", "end")]
        counter = supervision.LineZone(*ends, [supervision.Position.BOTTOM_CENTER], steady_frames)
        for found in tracks:
            counter.trigger(found)
        totals[name, "forward"] = counter.out_count
        totals[name, "backward"] = counter.in_count
    return totals


def _peer_entries(tracks: list[Any], zones: dict[str, Any]) -> Totals:
    """Count each time that an id is in a zone, having been outside it or never seen."""
    import supervision

    totals: Totals = Counter()
    for name, zone in zones.items():
        polygon = supervision.PolygonZone(np.rint(_pixels(zone["points"])).astype(int))
        was_inside: dict[int, bool] = {}
        for found in tracks:
            for track_id, is_inside in zip(found.tracker_id.tolist(), polygon.trigger(found).tolist(), strict=True):
                totals[name, "enter"] += is_inside and not was_inside.get(track_id)
                was_inside[track_id] = is_inside
    return totals


def _pixels(fractions: Any) -> Any:
    return np.multiply(fractions, (pets.WIDTH, pets.HEIGHT))
