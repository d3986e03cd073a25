"""foveate val"""

import logging
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

import click

from foveate.arrays import size_text
from foveate.cli.counting import counting
from foveate.cli.export import exporter
from foveate.cli.names import names_option
from foveate.cli.outputs import refuse_clashes
from foveate.cli.reports import check_json, write_json
from foveate.cli.shared import bit_depth_option, model_options, with_options
from foveate.engines import is_engine_file
from foveate.errors import AccuracyError, OptionError
from foveate.evaluation.baseline import as_version_1, changes, read_report, require_same_settings
from foveate.evaluation.metrics import metric_of
from foveate.evaluation.report import Figures
from foveate.evaluation.result import Evaluation
from foveate.evaluation.running import Evaluator, load_for
from foveate.evaluation.settings import DEFAULT_METHOD, Keywords, MethodName, Settings, ValKeywords
from foveate.files import refuse_replacing, require_writable
from foveate.loading import is_remote
from foveate.model import Model

_FOLDER = click.Path(file_okay=False, path_type=Path)
_POINTS = click.FloatRange(0, 100)
_SHOWN_WITH_VALUE = ("method", "training_code", "conf", "iou", "max_det")
_SHOWN_IF_ON = ("rect", "single_cls", "multi_label", "agnostic")
# How the command line reads those of `evaluate`'s keywords that are not switches or plain text.
_READ_AS: dict[str, dict[str, Any]] = {
    "method": {"type": click.Choice(get_args(MethodName)), "default": DEFAULT_METHOD, "show_default": True},
    "images": {"type": _FOLDER},
    "rect_batch": {"type": click.IntRange(1)},
    "save_json": {"type": click.Path(dir_okay=False, path_type=Path)},
    "save_txt": {"type": _FOLDER},
}

log = logging.getLogger(__name__)


def keyword_options(names: Iterable[str]) -> Callable[[Any], Any]:
    """Return a decorator that adds an option for each of these keywords of `evaluate`."""
    return partial(with_options, options=[_keyword_option(name) for name in names])


def _keyword_option(name: str) -> Callable[[Any], Any]:
    kind, help = get_args(ValKeywords.__annotations__[name])
    if name == "names":
        return names_option(False, help)
    reading = {"is_flag": True} if kind is bool else _READ_AS.get(name, {})
    return click.option(f"--{name.replace('_', '-')}", help=help, **reading)


@click.command()
@click.argument("model")
@click.argument("data", type=click.Path(path_type=Path))
@keyword_options(["method"])
@click.option("--json", "json_path", metavar="FILE", help="Write the figures and settings; - for standard output.")
@click.option("--report", type=_FOLDER, help="Write a page of curves, confusions and the worst images here.")
@click.option("--baseline", help="A checkpoint, a model or an earlier --json file. The exit status is 3 if worse.")
@click.option("--max-drop", type=_POINTS, metavar="POINTS", help="What may be lost against it.  [default: 1]")
@click.option("--max-class-drop", type=_POINTS, metavar="POINTS", help="For a class.  [default: more, if it is rare]")
@keyword_options(name for name in ValKeywords.__annotations__ if name != "method")
@bit_depth_option
@model_options
def val(
    model: str,
    data: Path,
    json_path: str | None,
    report: Path | None,
    baseline: str | None,
    max_drop: float | None,
    max_class_drop: float | None,
    **settings: Any,
) -> None:
    """Measure a model's mAP or top-1 on labelled images.

    DATA is a data.yaml, a YOLO data set's folder, a COCO JSON file, or a folder with a folder for each class. The coco
    method scores what `predict --conf 0.001 --max-det 100` gives, with a higher --max-det where an image has over 100
    labels. The yolo method gives the training code's numbers.
    """
    keywords: Any = {name: settings.pop(name) for name in Keywords.__annotations__}  # the rest are for `load`
    if not baseline and (max_drop, max_class_drop) != (None, None):
        raise OptionError("--max-drop and --max-class-drop need something to compare with. Add --baseline.")
    if keywords["rect_batch"] and not keywords["rect"]:
        raise OptionError("--rect-batch sizes rectangular batches. Add --rect.")
    if keywords["save_conf"] and not keywords["save_txt"]:
        raise OptionError("--save-conf shapes label files. Add --save-txt FOLDER.")
    _check_outputs(json_path, report, keywords, inputs=[model, str(data), baseline, settings["spec"]])
    stored = read_report(Path(baseline)) if baseline and baseline.lower().endswith(".json") else None

    loaded, size = load_for(model, keywords["rect"], **settings)
    evaluator = Evaluator.open(data, loaded, size, keywords)
    like_baseline = as_version_1(evaluator, loaded.spec) if stored and stored["version"] == 1 else evaluator
    if stored:
        require_same_settings(stored, like_baseline.settings.describe(loaded.spec))
    before = stored or (_measure_baseline(baseline, evaluator, loaded, settings) if baseline else None)
    result = _measure(evaluator, loaded, model, outputs=keywords)

    show = partial(click.echo, err=json_path == "-")
    show(click.format_filename(_summary(result)))
    if report:
        click.echo(f"Report: {result.save_report(report)}", err=True)
    figures = result.to_dict()
    failures = []
    if before:
        same_rules = like_baseline.settings == evaluator.settings and like_baseline.data is evaluator.data
        after = figures if same_rules else _measure_as_before(like_baseline, loaded)
        require_same_settings(before, after["settings"] if stored else {"data": after["settings"]["data"]})
        verdict = changes(before, after, 1 if max_drop is None else max_drop, max_class_drop)
        figures["baseline"] = {"model": baseline, **verdict.to_dict()}
        failures = verdict.failures
        show(f"\n{verdict}")
    if json_path:
        write_json(json_path, figures)
    if failures:
        raise AccuracyError(f"{model} is worse than {baseline}: {', and '.join(failures)}.")


def _check_outputs(json_path: str | None, report: Path | None, keywords: Any, inputs: list[str | None]) -> None:
    """Refuse outputs that can't be written, or that would replace an input or each other."""
    page = report and report / "index.html"
    refuse_clashes({"--json": json_path, "--save-json": keywords["save_json"], "--report": page}, keywords["save_txt"])
    for path in filter(None, [json_path, keywords["save_json"]]):
        check_json(str(path), inputs)
    if page:
        refuse_replacing(page, inputs)
        require_writable(page)


def _measure(evaluator: Evaluator, model: Model, name: str = "", outputs: Keywords | None = None) -> Evaluation:
    with counting("images") as progress:
        return evaluator.run(model, name, progress, outputs)


def _measure_as_before(evaluator: Evaluator, model: Model) -> Figures:
    """Measure the model once more, by the rules of an earlier release."""
    log.warning(
        "The baseline is from an earlier foveate, which scored this model or data otherwise. For the comparison, the "
        "model is scored that way too. Write a new baseline with --json to compare the figures above."
    )
    return _measure(evaluator, model).to_dict()


def _measure_baseline(path: str, evaluator: Evaluator, model: Model, settings: dict[str, Any]) -> Figures:
    """Measure another model on the same data, at the same settings."""
    baseline = _load_baseline(path, evaluator.settings, model, settings)
    if not metric_of(model.spec).is_comparable_with(metric_of(baseline.spec)):
        raise OptionError(f"The model's task is {model.spec.task}, and the baseline's is {baseline.spec.task}.")
    if baseline.spec.names != model.spec.names:  # these two keywords are about the order of the model's classes
        evaluator = replace(evaluator, keywords={**evaluator.keywords, "names": None, "by_id": False})
    evaluator = replace(evaluator, settings=evaluator.settings.for_baseline(model.spec, baseline.spec))
    return _measure(evaluator, baseline, path).to_dict()


def _load_baseline(path: str, measured: Settings, model: Model, settings: dict[str, Any]) -> Model:
    """Load an engine on the model's GPU, and any other file in FP32 on the CPU: a checkpoint as its checked export."""
    shared = {**settings, "imgsz": measured.imgsz, "precision": "auto", "backend": "auto"}
    shared |= {"batch": None, "spec": None, "device": settings["device"] if is_engine_file(path) else "cpu"}
    if is_remote(path):  # it runs as its server has it
        shared = {}
    with tempfile.TemporaryDirectory() as folder:
        file = path
        if not (is_remote(path) or is_engine_file(path) or path.lower().endswith(".onnx")):
            file = str(Path(folder, "baseline.onnx"))
            head = "nms-free" if model.spec.layout == "nms-free" else None
            exporter().export_checkpoint(path, file, imgsz=measured.imgsz, head=head)
        try:
            return load_for(file, bool(measured.rect_batch), **shared)[0]
        except OptionError as error:
            raise OptionError(f"The baseline {path} can't run at the model's settings. {error}") from error


def _summary(result: Evaluation) -> str:
    """Return the table, and under it what was measured and how."""
    settings = result.settings
    used = [f"{name} {settings[name]}" for name in _SHOWN_WITH_VALUE if name in settings]
    used += [name for name in _SHOWN_IF_ON if settings.get(name)]
    lines = [
        f"{result}\n",
        f"{result['images']} images in {result['folder']}",
        f"{', '.join(used)}, at {size_text(settings['imgsz'])}; in {result['seconds']:.1f} s.",
        result.about_precision,
    ]
    return "\n".join(filter(None, lines))
