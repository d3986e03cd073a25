"""foveate info"""

from dataclasses import asdict, replace

import click

from foveate.arrays import size_text
from foveate.backends import RemoteTarget
from foveate.cli.shared import show_fields
from foveate.engines import is_engine_file
from foveate.graph.plan import Plan
from foveate.loading import is_remote, load, read_plan, reading_model
from foveate.options import Options
from foveate.spec import ModelSpec, Preprocessing
from foveate.tasks import task_of

Fields = list[tuple[str, str]]


@click.command(short_help="Show what a model file holds.")
@click.argument("model")
def info(model: str) -> None:
    """Say what a model file or a triton:// address holds, and how it will run."""
    describe = _remote_fields if is_remote(model) else _engine_fields if is_engine_file(model) else _onnx_fields
    spec, fields = describe(model)
    if spec is None:
        show_fields([("file", model), *fields])
        return
    fields += [("preprocessing", _recipe_text(spec.preprocessing)), ("output layout", spec.layout)]
    if spec.finds_objects:
        iou = "no NMS" if spec.layout == "nms-free" else f"iou {spec.iou:g}"
        fields.append(("defaults", f"conf {spec.conf:g}, {iou}, max_det {spec.max_det}"))
    origin = [("file", model), ("made from", spec.source or "a PyTorch module"), ("task", spec.task)]
    show_fields([*origin, *fields, (f"{len(spec.names)} classes", _names_text(spec.names))])


def _onnx_fields(path: str) -> tuple[ModelSpec, Fields]:
    """Describe an ONNX file from its plan."""
    plan = read_plan(path)
    spec = plan.spec
    shape = "fixed" if plan.size else "any size" if spec.stride == 1 else f"any multiple of {spec.stride}"
    batch = f"batch of {plan.batch}" if plan.batch else "any batch"
    fields = [("input", f"{size_text(spec.imgsz)} ({shape}), {batch}")]
    if plan.quantised:
        fields.append(("precision", "int8 (Q/DQ)"))
    if task_of(spec).roles:
        fields.append(("heads", heads_text(plan)))
    return spec, fields


def _engine_fields(path: str) -> tuple[ModelSpec | None, Fields]:
    """Describe an engine from its header alone, so that it works on a machine that can't run the engine."""
    from foveate.engines.file import unpack

    with reading_model(path) as content:
        file = unpack(content)
    if header := file.header:
        return header.spec, [
            ("built for", str(header.built_for)),
            ("precision", header.precision),
            ("input", f"up to {size_text(header.spec.imgsz)}"),
        ]
    if not file.metadata:
        return None, [("header", "none: if it is a TensorRT plan, only loading it on its GPU says more")]
    return None, [
        (key, str(file.metadata[key]))
        for key in ("description", "task", "imgsz", "batch", "names")
        if key in file.metadata
    ]


def _remote_fields(url: str) -> tuple[ModelSpec, Fields]:
    """Describe a model on a Triton server. The spec has the thresholds that the server was given."""
    model = load(url)
    target = model.target
    options = model.options
    assert isinstance(target, RemoteTarget)
    spec = replace(model.spec, conf=options.conf, iou=options.iou, max_det=options.max_det)
    fields = [("runs on", target.runs_on), ("file's hash", target.hash), ("input", size_text(spec.imgsz))]
    plain = {**asdict(Options.of(spec)), "tile": None}
    chosen = {**asdict(options), "tile": target.tile}
    return spec, fields + [(name, str(value)) for name, value in chosen.items() if value != plain[name]]


def heads_text(plan: Plan) -> str:
    """Say where a plan cuts the graph and which maps are lazy, or why it runs whole."""
    if plan.head is None:
        return f"run whole, because {plan.why_whole}"
    lazy = ", ".join(dict.fromkeys(name.rstrip("0123456789") for name in plan.branches))
    strides = "/".join(map(str, plan.head.strides))
    return f"strides {strides}; only candidates are decoded{f'; lazy {lazy}' if lazy else ''}"


def _names_text(names: tuple[str, ...]) -> str:
    """List the classes in columns, so that no name is broken across lines."""
    cells = [f"{class_id} {name}" for class_id, name in enumerate(names)]
    width = max(map(len, cells)) + 2
    across = max(90 // width, 1)
    rows = (cells[start : start + across] for start in range(0, len(cells), across))
    return "\n".join("".join(cell.ljust(width) for cell in row).rstrip() for row in rows)


def _recipe_text(recipe: Preprocessing) -> str:
    parts = [recipe.resize, recipe.channels.upper()]
    if recipe.antialiased:
        crop = "" if recipe.resize == "short-edge" else f", crop fraction {recipe.crop_fraction:g}"
        parts.insert(1, recipe.filter + crop)
    if any(recipe.mean) or set(recipe.std) != {1}:
        parts += [f"{name} {' '.join(f'{v:g}' for v in getattr(recipe, name))}" for name in ("mean", "std")]
    return ", ".join(parts)
