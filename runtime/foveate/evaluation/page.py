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
from foveate.evaluation.result import Evaluation, cell
from foveate.files import save
from foveate.masking import refuse_addresses
from foveate.sources.images import read_image

_PICTURE_SIDE = 900
_MOST_CURVES, _MOST_CONFUSED = 100, 30  # classes; more can't be told apart
_COLOURS: dict[str, Colour] = {"right": (110, 190, 60), "false": (70, 70, 235), "missed": (20, 190, 255)}


def save_page(result: Evaluation, folder: Path) -> Path:
    refuse_addresses(folder=folder)
    pages = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined)
    template = pages.from_string(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))
    page = template.render(
        result=result,
        cell=cell,
        title=Path(result.about["model"]).name or "A model",
        charts=[chart for kind, found in result.curves.items() for chart in _charts(kind, found, result.classes)],
        confusion=_confusion(result),
        option=_class_conf_option(result),
        pictures=[_picture(picture, result.about.get("bit_depth")) for picture in result.mistakes.worst],
    )
    save(path := folder / "index.html", page.encode(errors="replace"))
    return path


def _charts(kind: str, curves: Curves, classes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    commonest = sorted(range(len(classes)), key=lambda at: -classes[at]["labels"])[:_MOST_CURVES]

    def chart(title: str, across: str, up: str, xs: Array, ys: Array, mark: int | None = None) -> dict[str, Any]:
        mean = ys.mean(axis=0)
        lines = [(classes[at]["class"], _points(xs, ys[at])) for at in commonest]
        peak = None if mark is None else (xs[mark], mean[mark])
        return {"title": title, "across": across, "up": up, "lines": lines, "mean": _points(xs, mean), "peak": peak}

    name = {"box": "Boxes", "mask": "Masks"}[kind]
    f1_scores = f1(curves.precision, curves.recall)
    return [
        chart(f"{name}: precision and recall", "recall", "precision", RECALLS, curves.envelope),
        chart(f"{name}: F1 by confidence", "confidence", "F1", curves.confs, f1_scores, curves.peak),
    ]


def _points(xs: Array, ys: Array) -> str:
    """In the chart's own units: 400 across and 280 down."""
    chosen = np.linspace(0, len(xs) - 1, min(len(xs), 200)).astype(int)
    return " ".join(f"{400 * x:.0f},{280 - 280 * y:.1f}" for x, y in zip(xs[chosen], ys[chosen], strict=True))


def _confusion(result: Evaluation) -> dict[str, Any]:
    """The classes with the most mistakes, with the rest in one row and column."""
    counts, names = result.mistakes.confusion, result.names
    wrong = Counter[int]()
    for pair, count in counts.items():
        wrong.update(dict.fromkeys(set(pair) - {BACKGROUND}, count * (pair[0] != pair[1])))
    shown = sorted(class_id for class_id, _ in wrong.most_common(_MOST_CONFUSED))
    places = {class_id: place for place, class_id in enumerate(shown)}
    headings = [names[class_id] for class_id in shown] + ["other classes"] * (len(shown) < len(wrong))
    rest, places[BACKGROUND] = len(shown), len(headings)
    table = np.zeros((len(headings) + 1, len(headings) + 1), int)
    for (truth, predicted), count in counts.items():
        table[places.get(truth, rest), places.get(predicted, rest)] += count
    detects = bool(result.curves)
    rows = [*headings, *["background"] * detects]
    columns = [*headings, *["background" if detects else "not in the data"] * (detects or bool(table[:, -1].any()))]
    mixed = [(count, pair) for pair, count in counts.most_common() if pair[0] != pair[1] and BACKGROUND not in pair]
    return {
        "columns": columns,
        "rows": [
            (name, row[: len(columns)].tolist(), max(row.sum(), 1)) for name, row in zip(rows, table, strict=False)
        ],
        "rest": rest if len(shown) < len(wrong) else None,
        "pairs": [(names[truth], names[predicted], count) for count, (truth, predicted) in mixed[:8]],
    }


def _class_conf_option(result: Evaluation) -> str:
    """A name that the option's own commas would split goes by its id."""
    names = result.model_names
    keys = (str(names.index(name)) if re.search(r",|^\s|\s$", name) else name for name in result.class_conf)
    pairs = (f"{key}={conf:g}" for key, conf in zip(keys, result.class_conf.values(), strict=True))
    return f"--class-conf {shlex.quote(','.join(pairs))}"


def _picture(picture: BadPicture, bit_depth: int | None) -> dict[str, str]:
    entry = {"name": Path(picture.path).name, "path": picture.path, "caption": picture.caption, "data": ""}
    try:
        image = _drawn(read_image(picture.path, bit_depth), picture)
    except InputError:  # it has gone since it was scored
        return entry
    _, encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 78])
    return {**entry, "data": base64.b64encode(encoded.tobytes()).decode()}


def _drawn(image: Image, picture: BadPicture) -> Image:
    gain = _PICTURE_SIDE / max(image.shape[:2])
    size = max(round(image.shape[1] * gain), 1), max(round(image.shape[0] * gain), 1)
    canvas = Canvas(np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8))
    for kind, colour in _COLOURS.items() if picture.boxes else ():
        found, named = picture.boxes[kind], set[str]()
        captions = []
        for name, class_id in zip(found.labels, found.class_ids.tolist(), strict=True):
            captions.append("" if kind == "right" or name in named else legible(name, class_id))  # or they hide all
            named.add(name)
        canvas.boxes(found.xyxy * gain, [colour] * len(found), captions)
    return canvas.image
