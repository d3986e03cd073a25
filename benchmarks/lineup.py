"""The rows of the table: what races what, on which inputs, and by how much foveate must win."""

import compileall
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import foveate
from benchmarks import jobs, programs
from benchmarks.contenders import Foveate, Original, Sliced, TimmFolder, Ultralytics
from benchmarks.families import threshold_for_random_weights
from benchmarks.racing import Race, Turn, same_mean
from benchmarks.workspace import RECTANGLE, SQUARE, Workspace, turns_of
from foveate.arrays import Size
from foveate.backends.cores import usable_cores
from foveate.backends.openvino import has_bf16
from foveate.sources.images import read_image
from foveate.sources.reading import first_frames

_SEGMENTER, _DETECTORS = "yolo26n-seg", ("yolo26n", "yolov8n")
_TIMM, _CROP, _BATCH = "resnet18.a1_in1k", (224, 224), 16
_FOUR_TO_THREE = (480, 640)
_DEFAULT_EXPORT = "default ONNX"


def calls(space: Workspace) -> Iterator[Race]:
    group, turns = "One call, 1080p", turns_of(space.scenes())
    for precision in _precisions():
        for model in (_SEGMENTER, *_DETECTORS):
            peers, targets = _set_ups(space, model, RECTANGLE, precision), {}
            if model in _DETECTORS and precision == "fp32":
                peers[_DEFAULT_EXPORT] = Ultralytics(space.stock_export(model, SQUARE), "detect", SQUARE, False)
                targets = {_DEFAULT_EXPORT: 2}
            ours, target = Foveate(space.our_export(model), precision=precision), 1.3 if model in _DETECTORS else 4
            title = _title(model, precision)
            yield _race(group, title, jobs.calls, ours, peers, turns, target=target, peer_targets=targets)
    title = f"{_title(_SEGMENTER)}, its masks at network size"
    yield _usual(space, group, title, _SEGMENTER, turns[:4], retina_masks=False)


def inputs(space: Workspace) -> Iterator[Race]:
    group, scenes = "One call, other inputs", space.scenes()
    for model in (_SEGMENTER, _DETECTORS[0]):
        name = _title(model)
        for label, size, each in (("VGA", _FOUR_TO_THREE, 10), ("12 MP", (3000, 4000), 3)):
            yield _usual(space, group, f"{name}, {label}", model, turns_of(scenes, each, size)[:4], _FOUR_TO_THREE)
        yield _usual(space, group, f"{name}, 0 objects", model, turns_of(space.empty_scenes()))
        ten = _usual(space, group, f"{name}, 10 objects", model, turns_of(_crowds(space), 5), max_det=10)
        yield replace(ten, most_outside=0.1 if model == _SEGMENTER else None)
        turns = turns_of(_crowds(space), 1 if model == _SEGMENTER else 5)[:3]
        yield _usual(space, group, f"{name}, 300 objects", model, turns, conf=1e-4, max_det=300)
        yield _usual(space, group, f"{name}, a list of 16", model, turns_of(scenes, 16)[:3], job=jobs.one_list)
    model = _DETECTORS[0]
    peers = {name: Sliced(it, 640) for name, it in _set_ups(space, model, None).items()}
    ours, turns = Foveate(space.our_export(model), tile=640), turns_of(scenes, 3)[:3]
    # The slicer keeps each piece of an object that a seam cuts, and foveate joins them.
    yield _race(group, f"{_title(model)}, tiles of 640", jobs.calls, ours, peers, turns, least_same=0.3)


def models(space: Workspace) -> Iterator[Race]:
    group, turns = "One call, 1080p, other models", turns_of(space.scenes(), 5)[:4]
    yield _usual(space, group, _title("yolov8n-seg-fit"), "yolov8n-seg-fit", turns)
    for model in ("yolo26s-seg", "yolov8s"):
        conf = threshold_for_random_weights(foveate.load(space.our_export(model), device="cpu"), turns[0].load())
        yield _usual(space, group, f"{_title(model)}, random weights", model, turns, conf=conf)
    yield _usual(space, group, _title("yolov8n-cls-fit"), "yolov8n-cls-fit", turns, _CROP)
    for model in ("yolov5n", "yolov5n-seg-fit", "yolov5n-cls-fit"):
        original = Original("yolov5", model, space.checkpoint(model), _task(model), 640, 0.25)
        ours = Foveate(space.our_export(model))
        yield _race(group, _title(model), jobs.calls, ours, {"YOLOv5's own code": original}, turns)
    ours = Foveate(space.our_export(f"timm:{_TIMM}"))
    yield _race(group, "ResNet-18", jobs.calls, ours, {"timm": Original("timm", _TIMM, None)}, turns)


def streams(space: Workspace) -> Iterator[Race]:
    group, clips = "`stream`, decoding included", list(map(space.clip, space.videos()))
    for precision in _precisions():
        for model in _DETECTORS:
            ours, title = Foveate(space.our_export(model), precision=precision), _title(model, precision)
            wide, narrow = (_set_ups(space, model, size, precision) for size in (RECTANGLE, _FOUR_TO_THREE))
            peers = {name: partial(_suited, wide[name], narrow[name]) for name in wide}
            yield Race(group, f"{title}, videos", partial(jobs.stream, ours), peers, clips, target=2)
            any_shape = _set_ups(space, model, None, precision)
            yield _race(group, f"{title}, a folder", jobs.stream, ours, any_shape, space.folders(3), target=2)

    folders, model = space.folders(3, with_imagenet=True), "yolov8n-cls-fit"
    others: dict[str, Any] = _set_ups(space, model, _CROP)
    for name, path in (("PyTorch", space.checkpoint(model)), ("ONNX", space.stock_export(model, None))):
        others[f"{name}, batches"] = Ultralytics(path, "classify", _CROP, batch=_BATCH)
    ours = Foveate(space.our_export(model))
    yield _race(group, f"{_title(model)}, a folder", jobs.stream, ours, others, folders, target=2)
    others = {"timm": TimmFolder(_TIMM, 1, 0), "timm, DataLoader": TimmFolder(_TIMM, _BATCH, usable_cores())}
    ours = Foveate(space.our_export(f"timm:{_TIMM}"))
    yield _race(group, "ResNet-18, a folder", jobs.stream, ours, others, folders, target=2)


def outputs(space: Workspace) -> Iterator[Race]:
    turns = turns_of(space.scenes())[:3]
    for model, kinds in ((_SEGMENTER, list(jobs.OUTPUTS)), (_DETECTORS[0], ["drawing", "label files", "JSON"])):
        ours, theirs = Foveate(space.our_export(model)), _set_ups(space, model, RECTANGLE)["rectangular ONNX"]
        for kind in kinds:
            title = f"{kind[0].upper()}{kind[1:]}, {'masks' if model == _SEGMENTER else 'boxes'}"
            peers = {"pycocotools" if kind == "RLE" else "Ultralytics": theirs}
            job, target = partial(jobs.output, kind), 1 if kind == "JSON" else 3
            yield _race("From a 1080p result", title, job, ours, peers, turns, target=target)


def commands(space: Workspace) -> Iterator[Race]:
    group, detector = "Programs", _DETECTORS[0]
    ours = {model: Foveate(space.our_export(model)) for model in (_SEGMENTER, detector)}
    peers = {model: _set_ups(space, model, None, both_threadings=False) for model in ours}

    def race(title: str, job: Callable[..., Turn], model: str, turns: Sequence[Any], **rules: Any) -> Race:
        return _race(group, f"{title}, {_title(model)}", job, ours[model], peers[model], turns, **rules)

    ours[_SEGMENTER].open()  # the cache is warm
    for package in (Path(foveate.__file__).parent, Path(__file__).parent):  # as pip compiled the peer
        compileall.compile_dir(package, quiet=1)
    yield race("Start to first result", programs.start_up, _SEGMENTER, space.photos()[:5], target=8)
    yield race("`predict --save-txt`", programs.label_files, detector, space.folders(2))
    for model in ours:
        usual = {"PyTorch": 2} if model == _SEGMENTER else {}  # the wrapper that most people write
        yield race("HTTP", programs.requests, model, space.folders(2), peer_targets=usual)
    for count, rate in ((1, 60), (8, 10)):
        job, turns = partial(programs.cameras, count), [_camera_clip(space, rate)] * 4
        yield race(f"`watch`, {count} at {rate} fps", job, detector, turns, same=same_mean, least_same=0.7)


def val(space: Workspace) -> Iterator[Race]:
    halves = [space.data_set(slice(start, space.frame_count, 2)) for start in (0, 1)]
    # Asked for its detections, Ultralytics' val works out whole masks. Otherwise it scores them on the prototype grid.
    cases: list[tuple[str, str, dict[str, Any], dict[str, Any], float]] = [
        (_SEGMENTER, ", whole masks", {}, {"save_json": True, "max_det": 100}, 3),
        (_SEGMENTER, ", masks on the grid", {"method": "yolo", "rect": True}, {}, 3),
        (_DETECTORS[0], "", {}, {"max_det": 100}, 1.5),
    ]
    for model, how, our_options, their_options, target in cases:
        ours = partial(jobs.our_val, Foveate(space.our_export(model)), our_options)
        setups = _set_ups(space, model, None, both_threadings=False).items()
        peers = {name: partial(jobs.their_val, it, their_options) for name, it in setups}
        yield Race("`val`", _title(model) + how, ours, peers, halves, target, same=same_mean)


GROUPS = {group.__name__: group for group in (calls, inputs, models, streams, outputs, commands, val)}


def _race(
    group: str,
    title: str,
    job: Callable[..., Turn],
    ours: Foveate,
    peers: Mapping[str, Any],
    turns: Sequence[Any],
    **rules: Any,
) -> Race:
    return Race(
        group, title, partial(job, ours), {name: partial(job, it) for name, it in peers.items()}, turns, **rules
    )


def _usual(
    space: Workspace,
    group: str,
    title: str,
    model: str,
    turns: Sequence[Any],
    size: Size = RECTANGLE,
    job: Callable[..., Turn] = jobs.calls,
    **options: Any,
) -> Race:
    """FP32, against Ultralytics."""
    ours = Foveate(space.our_export(model), options.get("conf"), options.get("max_det"))
    peers = {name: replace(it, **options) for name, it in _set_ups(space, model, size).items()}
    return _race(group, title, job, ours, peers, turns)


def _set_ups(
    space: Workspace, model: str, size: Size | None, precision: str = "fp32", both_threadings: bool = True
) -> dict[str, Ultralytics]:
    """Ultralytics' at one precision. Its exports are made for the input's `size`, or without one for any."""
    task, shape = _task(model), "dynamic " if size is None else "rectangular " * (size[0] != size[1])
    forms = {"ONNX": "onnx"} if precision == "fp32" else {}
    if precision == ("bf16" if has_bf16() else "fp32"):  # it leaves that choice to OpenVINO
        forms["OpenVINO"] = "openvino"
    setups = {"PyTorch": Ultralytics(space.checkpoint(model), task, size or SQUARE)} if precision == "fp32" else {}
    for name, form in forms.items():
        setup = Ultralytics(space.stock_export(model, size, form), task, size or SQUARE, all_cores=False)
        setups[shape + name] = setup
        if both_threadings:
            setups[f"{shape}{name}, torch on all cores"] = replace(setup, all_cores=True)
    return setups


def _suited(wide: Ultralytics, narrow: Ultralytics, video: Path) -> Turn:
    height, width = next(first_frames(video, 1)).image.shape[:2]
    return jobs.stream(wide if height / width <= RECTANGLE[0] / RECTANGLE[1] else narrow, video)


def _crowds(space: Workspace) -> Path:
    """Photos in which at least 10 objects are found."""
    if not (path := space.folder / "crowds.npy").exists():
        model = foveate.load(space.our_export(_SEGMENTER), device="cpu", conf=0.35)
        busy = (photo for photo in space.photos() if len(model(photo).to_dict()["detections"]) >= 10)
        space.saved("crowds", list(map(read_image, islice(busy, 20))))
    return path


def _camera_clip(space: Workspace, rate: int) -> Path:
    from support.watching import write_stream

    images = [frame.image for frame in first_frames(space.assets / "data" / "video" / "vtest.avi", 50)]
    clip: Path = write_stream(space.folder / f"camera-{rate}.mp4", images, rate=rate)
    return clip


def _precisions() -> tuple[str, ...]:
    return ("fp32", "bf16") if has_bf16() else ("fp32",)


def _task(model: str) -> str:
    return "segment" if "-seg" in model else "classify" if "-cls" in model else "detect"


def _title(model: str, precision: str = "fp32") -> str:
    return model.replace("yolo", "YOLO").removesuffix("-fit") + ", BF16" * (precision == "bf16")
