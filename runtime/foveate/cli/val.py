"""foveate val"""

import logging
import tempfile
from collections.abc import Callable
from dataclasses import replace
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
from foveate.datasets import open_data
from foveate.engines import is_engine_file
from foveate.errors import AccuracyError, OptionError
from foveate.evaluation.baseline import changes, read_report, require_same_settings
from foveate.evaluation.old_reports import version_1_settings
from foveate.evaluation.result import Evaluation, Figures
from foveate.evaluation.running import Evaluator, load_for
from foveate.evaluation.settings import MethodName, Settings
from foveate.files import refuse_replacing, require_writable
from foveate.loading import is_remote
from foveate.model import Model
from foveate.options import Overrides

_PATH, _FOLDER = click.Path(dir_okay=False, path_type=Path), click.Path(file_okay=False, path_type=Path)
_POINTS = click.FloatRange(0, 100)

log = logging.getLogger(__name__)


def data_options(command: Callable[..., Any]) -> Any:
    """Those that say how a data set is read."""
    options = [
        click.option("--split", help="Which part of the data set.  [default: val]"),
        click.option("--images", type=_FOLDER, help="Where a COCO file's images are.  [default: near it]"),
        names_option(False, "A text file with the data's name for each of the model's classes, in the model's order."),
        click.option("--by-id", is_flag=True, help="Match classes by their order, and not by name."),
        click.option("--skip-bad", is_flag=True, help="Leave out and list images that are damaged or badly labelled."),
    ]
    return with_options(command, options)


@click.command()
@click.argument("model")
@click.argument("data", type=click.Path(path_type=Path))
@click.option(
    "--method", type=click.Choice(get_args(MethodName)), default="coco", show_default=True, help="Whose mAP to match."
)
@click.option("--json", "json_path", metavar="FILE", help="Write the figures and settings; - for standard output.")
@click.option("--report", type=_FOLDER, help="Write a page of curves, confusions and the worst images here.")
@click.option("--baseline", help="A checkpoint, a model or an earlier --json file. The exit status is 3 if worse.")
@click.option("--max-drop", type=_POINTS, metavar="POINTS", help="What may be lost against it.  [default: 1]")
@click.option("--max-class-drop", type=_POINTS, metavar="POINTS", help="For a class.  [default: more, if it is rare]")
@data_options
@click.option("--single-cls", is_flag=True, help="Treat all classes as one.")
@click.option("--rect", is_flag=True, help="With --method yolo: pad as its rectangular batches do.")
@click.option("--rect-batch", type=click.IntRange(1), help="The size of those.  [default: the training code's]")
@click.option("--save-json", type=_PATH, help="Write the detections as a COCO results file.")
@click.option("--save-txt", type=_FOLDER, help="Write the detections as YOLO label files.")
@click.option("--save-conf", is_flag=True, help="End each label line with its score.")
@bit_depth_option
@model_options
def val(
    model: str,
    data: Path,
    method: MethodName,
    json_path: str | None,
    report: Path | None,
    baseline: str | None,
    max_drop: float | None,
    max_class_drop: float | None,
    split: str | None,
    images: Path | None,
    names: tuple[str, ...] | None,
    by_id: bool,
    skip_bad: bool,
    single_cls: bool,
    rect: bool,
    rect_batch: int | None,
    save_json: Path | None,
    save_txt: Path | None,
    save_conf: bool,
    **settings: Any,
) -> None:
    """Measure a model's mAP or top-1 on labelled images.

    DATA is a data.yaml, a YOLO data set's folder, a COCO JSON file, or a folder with a folder for each class. The coco
    method scores what `predict --conf 0.001 --max-det 100` gives, with a higher --max-det where an image has over 100
    labels. The yolo method gives the training code's numbers.
    """
    if not baseline and (max_drop, max_class_drop) != (None, None):
        raise OptionError("--max-drop and --max-class-drop need something to compare with. Add --baseline.")
    if rect_batch and not rect:
        raise OptionError("--rect-batch sizes rectangular batches. Add --rect.")
    if save_conf and not save_txt:
        raise OptionError("--save-conf shapes label files. Add --save-txt FOLDER.")
    inputs = [model, str(data), baseline, settings["spec"]]
    page = report and report / "index.html"
    refuse_clashes({"--json": json_path, "--save-json": save_json, "--report": page}, save_txt)
    for path in filter(None, [json_path, save_json]):
        check_json(str(path), inputs)
    if page:
        refuse_replacing(page, inputs)
        require_writable(page)
    earlier = read_report(Path(baseline)) if baseline and baseline.lower().endswith(".json") else None

    given: Any = {name: settings.pop(name) for name in Overrides.__annotations__}
    loaded, size = load_for(model, rect, **settings)
    dataset = open_data(data, loaded.spec, split, images)
    how = Settings.of(loaded, size, dataset.most_objects, given, method, rect, rect_batch, single_cls)
    evaluator = Evaluator(dataset, how, names or (), by_id, skip_bad)
    gate = evaluator  # measures the model as the baseline was measured
    if earlier and earlier["version"] == 1:
        gate = replace(evaluator, settings=version_1_settings(how, loaded.spec, given, rect_batch))
        if dataset.amended:
            gate = replace(gate, data=open_data(data, loaded.spec, split, images, as_written=True))
    if earlier:
        require_same_settings(earlier, gate.settings.describe(loaded.spec))
    elif baseline:
        earlier = _measure_baseline(baseline, evaluator, loaded, settings)
    with counting("images") as progress:
        result = evaluator.run(loaded, model, progress, save_json, save_txt, save_conf)

    _show(result, err=json_path == "-")
    if report:
        click.echo(f"Report: {result.save_report(report)}", err=True)
    figures, failures = result.to_dict(), []
    if earlier:
        compared = figures if gate.settings == how and gate.data is dataset else _measure_as_before(gate, loaded)
        is_report = Path(str(baseline)).suffix.lower() == ".json"
        require_same_settings(earlier, compared["settings"] if is_report else {"data": compared["settings"]["data"]})
        verdict = changes(earlier, compared, 1 if max_drop is None else max_drop, max_class_drop)
        figures["baseline"], failures = {"model": baseline, **verdict.to_dict()}, verdict.failures
        click.echo(f"\n{verdict}", err=json_path == "-")
    if json_path:
        write_json(json_path, figures)
    if failures:
        raise AccuracyError(f"{model} is worse than {baseline}: {', and '.join(failures)}.")


def _measure_as_before(evaluator: Evaluator, model: Model) -> Figures:
    """Measure the model once more, by the rules of an earlier release."""
    log.warning(
        "The baseline is from an earlier foveate, which scored this model or data otherwise. For the comparison, the "
        "model is scored that way too. Write a new baseline with --json to compare the figures above."
    )
    with counting("images") as progress:
        return evaluator.run(model, progress=progress).to_dict()


def _measure_baseline(path: str, evaluator: Evaluator, model: Model, settings: dict[str, Any]) -> Figures:
    """An engine runs on the model's GPU, and anything else in FP32 on the CPU: a checkpoint as its checked export."""
    shared = {**settings, "imgsz": evaluator.settings.imgsz, "precision": "auto", "backend": "auto"}
    shared |= {"batch": None, "spec": None, "device": settings["device"] if is_engine_file(path) else "cpu"}
    if is_remote(path):  # it runs as its server has it
        shared = {}
    with tempfile.TemporaryDirectory() as folder:
        file = path
        if not (is_remote(path) or is_engine_file(path)) and not path.lower().endswith(".onnx"):
            file, head = str(Path(folder, "baseline.onnx")), "nms-free" if model.spec.layout == "nms-free" else None
            exporter().export_checkpoint(path, file, imgsz=evaluator.settings.imgsz, head=head)
        try:
            baseline, _ = load_for(file, bool(evaluator.settings.rect_batch), **shared)
        except OptionError as error:
            raise OptionError(f"The baseline {path} can't run at the model's settings. {error}") from error
    if baseline.spec.names != model.spec.names:  # those two are about the model's own order
        evaluator = replace(evaluator, names=(), by_id=False)
    evaluator = replace(evaluator, settings=evaluator.settings.for_baseline(model.spec, baseline.spec))
    with counting("images") as progress:
        return evaluator.run(baseline, path, progress).to_dict()


def _show(result: Evaluation, err: bool) -> None:
    settings, about = result.settings, result.about
    click.echo(click.format_filename(str(result)), err=err)
    used = [
        f"{name} {settings[name]}" for name in ("method", "training_code", "conf", "iou", "max_det") if name in settings
    ]
    used += [name for name in ("rect", "single_cls", "multi_label", "agnostic") if settings.get(name)]
    click.echo(click.format_filename(f"\n{about['images']} images in {about['folder']}"), err=err)
    click.echo(f"{', '.join(used)}, at {size_text(settings['imgsz'])}; in {about['seconds']:.1f} s.", err=err)
    if "box" in result.totals:
        click.echo(result.about_precision, err=err)
