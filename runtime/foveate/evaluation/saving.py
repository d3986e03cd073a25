"""Keeping the detections that were scored: a COCO results file, and YOLO label files."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from foveate.datasets.samples import DataSet
from foveate.datasets.yolo import is_label_folder, label_candidates
from foveate.errors import OptionError
from foveate.evaluation.matching import Judged
from foveate.files import refuse_replacing, refuse_replacing_other_kind, replacing, require_writable, save, writing
from foveate.sinks.labels import LabelStyle, label_lines, label_name
from foveate.sinks.places import Places

_DATA_SUFFIXES = (".names", ".txt", ".yaml", ".yml")


def require_json_output(path: Path) -> None:
    """It can be written, and takes the place of nothing but earlier results: no model, and no part of any data set."""
    require_writable(path)
    with writing(path):
        if path.is_file() and (path.suffix.lower() in _DATA_SUFFIXES or b'"annotations"' in path.read_bytes()):
            raise OptionError(f"The output {path} would replace part of a data set. Give it another name.")
    refuse_replacing_other_kind(path, b'{\n "', b"[\n{", b"[\n]")  # a report, or results


@contextmanager
def saving(
    data: DataSet, results: Path | None, labels: Path | None, scores: bool
) -> Iterator[Callable[[Judged], None]]:
    """The results file is written as it goes, and appears only if the evaluation ends well."""
    places = labels and _places_for(data, labels)
    with ExitStack() as stack:
        file, separator = None, b"\n"
        if results:
            require_json_output(results)
            stack.enter_context(writing(results))
            file = stack.enter_context(replacing(results))
            file.write(b"[")

        def keep(judged: Judged) -> None:
            nonlocal separator
            if file and len(judged.found):
                rows = judged.found.to_coco(judged.sample.image_id, data.category_ids)
                file.write(separator + json.dumps(rows, separators=(",", ":"))[1:-1].encode())
                separator = b",\n"
            if places:
                text = "".join(label_lines(judged.found, judged.size, LabelStyle(scores)))
                save(places[judged.sample.path], text.encode(), durable=False)

        yield keep
        if file:
            file.write(b"\n]\n")


def _places_for(data: DataSet, folder: Path) -> Places:
    if is_label_folder(folder):
        raise OptionError(f"{folder} is where a data set keeps its own labels. Save to a folder outside it.")
    places, root = Places(folder, label_name), data.folder
    for sample in data.samples:
        places.assign(sample.path, Path(sample.path).absolute().relative_to(root))
        refuse_replacing(places[sample.path], label_candidates(Path(sample.path).absolute()))  # as through a link
    return places
