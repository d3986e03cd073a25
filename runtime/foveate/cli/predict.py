"""foveate predict"""

from functools import partial
from pathlib import Path
from typing import Any, get_args

import click

from foveate.cli.outputs import Folders, refuse_clashes, refuse_json_over
from foveate.cli.progress import Step, run_files, show
from foveate.cli.resuming import checksums_of, record_settings, require_same_settings
from foveate.cli.shared import bit_depth_option, model_options, shard_option
from foveate.errors import OptionError
from foveate.loading import load
from foveate.ops.outlines import Strategy
from foveate.pipelines.true_shape import in_true_shape
from foveate.results import Classification
from foveate.results.result import LabelStyle
from foveate.sinks import Sink
from foveate.sinks.annotated import Annotated
from foveate.sinks.crops import Crops
from foveate.sinks.labels import Labels
from foveate.sinks.records import JsonLines
from foveate.sinks.summary import Summary
from foveate.sources.archive import find_inputs
from foveate.tasks import task_of

_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command(short_help="Run a model on images, folders and videos.")
@click.argument("model")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option("--json", "json_path", metavar="FILE", help="Write a JSON line for each frame; - for standard output.")
@click.option("--save", type=_FOLDER, help="Write annotated copies to this folder.")
@click.option("--save-txt", type=_FOLDER, help="Write YOLO label files to this folder.")
@click.option("--save-conf", is_flag=True, help="End each label line with its score.")
@click.option("--polygons", type=click.Choice(get_args(Strategy)), help="For masks in pieces.  [default: bridge]")
@click.option(
    "--simplify", type=click.FloatRange(0), default=0, metavar="PX", help="Let label polygons stray this far."
)
@click.option("--save-crops", type=_FOLDER, help="Write each object's box to this folder, by class.")
@click.option("--save-cutouts", type=_FOLDER, help="The same as PNG, clear outside the mask.")
@click.option("--classify", metavar="MODEL", help="Add this classifier's top classes for each object's crop.")
@click.option("--margin", type=click.FloatRange(0), help="Grow crops by this share.  [default: 0; 0.1 to classify]")
@click.option("--track", is_flag=True, help="Give each object in a video an id that it keeps.")
@click.option("--stride", type=click.IntRange(1), default=1, metavar="N", help="Run every Nth frame of each video.")
@click.option("--resume", is_flag=True, help="Keep what --json FILE holds, and do the rest.")
@shard_option("Do only the Kth of N parts.")
@bit_depth_option
@model_options
def predict(
    model: str,
    sources: tuple[str, ...],
    json_path: str | None,
    save: Path | None,
    save_txt: Path | None,
    save_conf: bool,
    polygons: Strategy | None,
    simplify: float,
    save_crops: Path | None,
    save_cutouts: Path | None,
    classify: str | None,
    margin: float | None,
    track: bool,
    stride: int,
    resume: bool,
    shard: tuple[int, int],
    **settings: Any,
) -> None:
    """Run a model on images, videos, folders, patterns and .txt lists of those.

    An unreadable file is named, the rest carry on, and the exit status is 1.
    """
    if (save_conf or polygons or simplify) and not save_txt:
        raise OptionError("--save-conf, --polygons and --simplify shape label files. Add --save-txt FOLDER.")
    if resume and json_path in (None, "-"):
        raise OptionError("--resume reads what is done from --json FILE. Add that.")
    if json_path:
        refuse_json_over(json_path, [model, *sources, classify, settings["spec"]])
    refuse_clashes({"--json": json_path}, save_txt)
    folders = Folders(save, save_txt, save_crops, save_cutouts)
    folders.refuse_replacing_originals(sources)
    if not (resume and json_path and Path(json_path).is_file()):  # or else they are this job's own
        folders.refuse_replacing_true_labels(file for file in folders.inputs(sources) if file.in_shard(*shard))

    framing = {name: settings[name] for name in ("imgsz", "resize", "tile", "bit_depth")}
    steps = [_second_stage(classify, margin, settings)] if classify else []
    loaded = load(model, **settings)
    task = task_of(loaded.spec)
    if not loaded.spec.finds_objects and (classify or save_crops or save_cutouts or track):
        raise OptionError(f"{'Tracking needs' if track else 'Crops need'} a detector, and {model} is a {task.noun}.")
    if save_cutouts and "masks" not in task.columns:
        raise OptionError(f"Cut-outs need masks, and {model} gives only boxes. Use --save-crops.")

    as_yolov5 = loaded.options.mask_recipe == "yolov5"
    style = LabelStyle(save_conf, polygons or ("largest" if as_yolov5 else "bridge"), simplify, worst_first=as_yolov5)
    annotated = Annotated(folders.pictures.__getitem__) if folders.pictures else None
    readable = (file.path for file in find_inputs(sources) if file.in_shard(*shard) and not file.error)
    records = None
    if json_path:
        checksums = checksums_of(loaded, model, classify, margin=margin, track=track, stride=stride, **framing)
        if resume:
            require_same_settings(json_path, checksums)
        records = JsonLines(json_path, readable if resume else None)
        record_settings(json_path, checksums)
    sinks: list[Sink | None] = [
        annotated,
        Labels(folders.labels, style) if folders.labels else None,
        Crops(folders.crops, margin or 0, cut_out=False) if folders.crops else None,
        Crops(folders.cutouts, margin or 0, cut_out=True) if folders.cutouts else None,
        records,  # last, so that a record vouches for the files before it
    ]
    ours = (file for file in folders.inputs(sources) if file.in_shard(*shard))
    to_do = (file.error or file.path for file in ours if not (records and records.has(file.path)))
    failures = run_files(loaded, to_do, list(filter(None, sinks)) or [Summary(show)], steps, track, stride)
    if annotated and annotated.count:
        show(f"Saved {annotated.last if annotated.count == 1 else f'{annotated.count} files in {save}'}.", err=True)
    if failures:
        raise click.ClickException(f"{failures} input{'s' * (failures > 1)} could not be read.")


def _second_stage(path: str, margin: float | None, settings: dict[str, Any]) -> Step:
    """Load the classifier, and return the step that runs it on crops. `resize` is taken out of `settings` for it."""
    classifier = load(path, resize=settings.pop("resize"), device=settings["device"], threads=settings["threads"])
    task = task_of(classifier.spec)
    if task.result is not Classification:
        raise OptionError(f"--classify needs a classifier, and {path} is a {task.noun}.")
    of_crops = classifier.classify if margin is None else partial(classifier.classify, margin=margin)
    return lambda frame, found: found.replace(top=of_crops(*in_true_shape(frame, found)).top)
