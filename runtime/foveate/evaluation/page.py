"""An evaluation as one HTML page that needs nothing else: no scripts, and its charts and pictures inline."""

import base64
import re
import shlex
from collections import Counter
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np

from foveate.arrays import Array, Image
from foveate.drawing import Canvas, Colour, legible
from foveate.errors import InputError
from foveate.evaluation.curves import RECALLS, Curves, f1
from foveate.evaluation.mistakes import BACKGROUND, BadPicture
from foveate.evaluation.report import Column, Figures, Findings
from foveate.results import Detections
from foveate.sources.images import read_image

_PICTURE_SIDE = 900
_MOST_CURVES = 100  # classes; more can't be told apart
_MOST_CONFUSED = 30  # likewise
_MOST_PAIRS = 8  # of classes that are named as mixed up
_PLURALS = {"box": "Boxes", "mask": "Masks"}
_COLOURS: dict[str, Colour] = {"right": (110, 190, 60), "false": (70, 70, 235), "missed": (20, 190, 255)}


def render_page(result: Findings, columns: list[Column], about: Figures, settings: Figures) -> str:
    """Return the page's HTML."""
    pages = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined)
    template = pages.from_string(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))
    return template.render(
        result=result,
        columns=columns,
        about=about,
        settings=settings,
        title=Path(about["model"]).name or "A model",
        charts=[chart for kind, curves in result.curves.items() for chart in _charts(kind, curves, result.classes)],
        confusion=_confusion(result),
        option=_class_conf_option(result),
        pictures=[_picture(picture, about["bit_depth"]) for picture in result.mistakes.worst],
    )


def _charts(kind: str, curves: Curves, classes: list[Figures]) -> list[dict[str, Any]]:
    """Return one block's two charts, each with a line for the commonest classes and one for the mean of all."""
    commonest = sorted(range(len(classes)), key=lambda at: -classes[at]["labels"])[:_MOST_CURVES]

    def chart(title: str, across: str, up: str, xs: Array, ys: Array, mark: int | None = None) -> dict[str, Any]:
        mean = ys.mean(axis=0)
        lines = [(classes[at]["class"], _points(xs, ys[at])) for at in commonest]
        peak = None if mark is None else (xs[mark], mean[mark])
        return {"title": title, "across": across, "up": up, "lines": lines, "mean": _points(xs, mean), "peak": peak}

    name = _PLURALS.get(kind, kind.capitalize())
    f1_scores = f1(curves.precision, curves.recall)
    return [
        chart(f"{name}: precision and recall", "recall", "precision", RECALLS, curves.envelope),
        chart(f"{name}: F1 by confidence", "confidence", "F1", curves.confs, f1_scores, curves.peak),
    ]


def _points(xs: Array, ys: Array) -> str:
    """Return a line's points in the chart's own units: 400 across and 280 down."""
    chosen = np.linspace(0, len(xs) - 1, min(len(xs), 200)).astype(int)
    return " ".join(f"{400 * x:.0f},{280 - 280 * y:.1f}" for x, y in zip(xs[chosen], ys[chosen], strict=True))


def _confusion(result: Findings) -> dict[str, Any]:
    """Return the confusion matrix of the classes with the most mistakes, with the rest in one row and column."""
    counts = result.mistakes.confusion
    names = result.names
    wrong = Counter[int]()  # for every class that occurs, the mistakes that it has a part in
    for (truth, predicted), count in counts.items():
        wrong.update(dict.fromkeys({truth, predicted} - {BACKGROUND}, 0 if truth == predicted else count))
    shown = sorted(class_id for class_id, _ in wrong.most_common(_MOST_CONFUSED))
    headings = [names[class_id] for class_id in shown]
    rest = len(shown) if len(shown) < len(wrong) else None  # the place of all other classes
    if rest:
        headings.append("other classes")

    places = {class_id: place for place, class_id in enumerate(shown)} | {BACKGROUND: len(headings)}
    table = np.zeros((len(headings) + 1, len(headings) + 1), int)
    for (truth, predicted), count in counts.items():
        table[places.get(truth, rest), places.get(predicted, rest)] += count
    if result.curves:  # an object can be missed, or be found where there is none
        rows = columns = [*headings, "background"]
    else:
        rows = headings
        columns = [*headings, "not in the data"] if table[:, -1].any() else headings
    mixed = [(pair, count) for pair, count in counts.most_common() if pair[0] != pair[1] and BACKGROUND not in pair]
    return {
        "columns": columns,
        "rows": [(name, table[at, : len(columns)].tolist(), max(table[at].sum(), 1)) for at, name in enumerate(rows)],
        "rest": rest,
        "pairs": [(names[truth], names[predicted], count) for (truth, predicted), count in mixed[:_MOST_PAIRS]],
    }


def _class_conf_option(result: Findings) -> str:
    """Return the best thresholds as an option to paste. A name that its commas would split goes by its id."""
    names = result.model_names
    keys = (str(names.index(name)) if re.search(r",|^\s|\s$", name) else name for name in result.class_conf)
    pairs = (f"{key}={conf:g}" for key, conf in zip(keys, result.class_conf.values(), strict=True))
    return f"--class-conf {shlex.quote(','.join(pairs))}"


def _picture(picture: BadPicture, bit_depth: int | None) -> dict[str, str]:
    """Return a bad picture's caption, and the picture as a JPEG in base 64."""
    entry = {"name": Path(picture.path).name, "path": picture.path, "caption": picture.caption, "data": ""}
    try:
        image = _drawn(read_image(picture.path, bit_depth), picture)
    except InputError:  # it has gone since it was scored
        return entry
    _, encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 78])
    return {**entry, "data": base64.b64encode(encoded.tobytes()).decode()}


def _drawn(image: Image, picture: BadPicture) -> Image:
    """Return the picture at the page's size, with its missed, false and right boxes."""
    gain = _PICTURE_SIDE / max(image.shape[:2])
    size = max(round(image.shape[1] * gain), 1), max(round(image.shape[0] * gain), 1)
    canvas = Canvas(np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8))
    if picture.boxes:
        xyxy = np.concatenate([found.xyxy for found in picture.boxes.values()])
        colours = [_COLOURS[kind] for kind, found in picture.boxes.items() for _ in range(len(found))]
        captions = [caption for kind, found in picture.boxes.items() for caption in _captions(kind, found)]
        canvas.boxes(xyxy * gain, colours, captions)
    return canvas.image


def _captions(kind: str, found: Detections) -> list[str]:
    """Name only mistakes, and only the first of each class. More captions would hide the picture."""
    names = list(found.labels)
    return [
        legible(name, class_id) if kind != "right" and names.index(name) == at else ""
        for at, (name, class_id) in enumerate(zip(names, found.class_ids.tolist(), strict=True))
    ]
