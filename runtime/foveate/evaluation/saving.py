"""Keeping the detections that were scored: a COCO results file, and YOLO label files."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, repeat
from pathlib import Path

from foveate.datasets.samples import DataSet
from foveate.datasets.yolo import is_label_folder, label_candidates
from foveate.errors import OptionError
from foveate.evaluation.matching import Judged
from foveate.evaluation.settings import Keywords
from foveate.files import refuse_replacing, refuse_replacing_other_kind, replacing, require_writable, save, writing
from foveate.results.result import LabelStyle
from foveate.sinks.labels import label_name
from foveate.sinks.places import Places

_DATA_SUFFIXES = (".names", ".txt", ".yaml", ".yml")


def require_json_output(path: Path) -> None:
    """Refuse a path that can't be written, or that holds anything but earlier results, such as a model or labels."""
    require_writable(path)
    with writing(path):
        if path.is_file() and (path.suffix.lower() in _DATA_SUFFIXES or b'"annotations"' in path.read_bytes()):
            raise OptionError(f"The output {path} would replace part of a data set. Give it another name.")
    refuse_replacing_other_kind(path, b'{\n "', b"[\n{", b"[\n]")  # a report, or results


@contextmanager
def saving(data: DataSet, outputs: Keywords) -> Iterator[Callable[[Judged], None]]:
    """Yield a function that saves one picture's detections, as `save_json`, `save_txt` and `save_conf` ask.

    The results file is written as it goes, and appears only if the evaluation ends well.
    """
    places = _places_for(data, Path(folder)) if (folder := outputs.get("save_txt")) else None
    style = LabelStyle(outputs.get("save_conf", False))
    with ExitStack() as stack:
        file = None
        separators = chain([b"\n"], repeat(b",\n"))
        if results := outputs.get("save_json"):
            path = Path(results)
            require_json_output(path)
            stack.enter_context(writing(path))
            file = stack.enter_context(replacing(path))
            file.write(b"[")

        def keep(judged: Judged) -> None:
            if file and len(judged.found):
                rows = judged.found.to_coco(judged.sample.image_id, data.category_ids)
                file.write(next(separators) + json.dumps(rows, separators=(",", ":"))[1:-1].encode())
            if places:
                text = judged.found.label_text(judged.size, style)
                save(places[judged.sample.path], text.encode(), durable=False)

        yield keep
        if file:
            file.write(b"\n]\n")


def _places_for(data: DataSet, folder: Path) -> Places:
    """Give each picture a label file in `folder`, unless that would replace one of the data set's own."""
    if is_label_folder(folder):
        raise OptionError(f"{folder} is where a data set keeps its own labels. Save to a folder outside it.")
    places = Places(folder, label_name)
    root = data.folder
    for sample in data.samples:
        places.assign(sample.path, Path(sample.path).absolute().relative_to(root))
        refuse_replacing(places[sample.path], label_candidates(Path(sample.path).absolute()))  # as through a link
    return places
