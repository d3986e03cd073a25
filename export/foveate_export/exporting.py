"""Export: trace, check, and only then write."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from torch import nn

from foveate.agreement.report import Report
from foveate.arrays import Size
from foveate.errors import ExportError, OptionError
from foveate.files import refuse_replacing, require_writable, save
from foveate.graph.specialise import specialise
from foveate.masking import refuse_addresses
from foveate.sources.probes import check_pictures
from foveate.sources.reading import Source as Pictures
from foveate.spec import ModelSpec
from foveate_export.check import check
from foveate_export.families import HeadChoice, open_source
from foveate_export.families.module import module_source
from foveate_export.source import Source
from foveate_export.trace import trace

AnyPath = str | os.PathLike[str]

log = logging.getLogger("foveate.export")


def export(module: nn.Module, spec: ModelSpec, path: AnyPath, *, check: Pictures | None = None) -> Report:
    """Export a module that takes a float NCHW batch and returns outputs in the spec's layout."""
    refuse_addresses(path=path, check=check)
    return export_source(module_source(module, spec), _destination(path), check)


def export_checkpoint(
    checkpoint: AnyPath,
    path: AnyPath,
    *,
    imgsz: int | Size | None = None,
    head: HeadChoice | None = None,
    repo: AnyPath | None = None,
    weights: AnyPath | None = None,
    names: Sequence[str] | None = None,
    trust: bool = False,
    check: Pictures | None = None,
) -> Report:
    """Export a YOLO checkpoint, or a model named as "timm:resnet18". The arguments are those of `foveate export`."""
    refuse_addresses(path=path, repo=repo, weights=weights, check=check)
    destination = _destination(path, checkpoint, weights)
    source = open_source(os.fspath(checkpoint), imgsz, head, _optional(repo), _optional(weights), trust)
    if names is not None:
        source = _renamed(source, tuple(names))
    elif weights and all(map(str.isdecimal, source.spec.names)):
        log.warning("%s holds no class names, so the classes are numbered. Name them with --names FILE.", weights)
    return export_source(source, destination, check)


def export_source(source: Source, path: Path, pictures: Pictures | None = None) -> Report:
    """Trace a source and check it on `pictures` and the built-in ones. Write the file only if it passes."""
    require_writable(path)
    onnx_bytes = trace(source)
    plan = specialise(onnx_bytes)  # not through the cache: a failed export must leave nothing behind
    report = check(source, plan, check_pictures(pictures))
    if report.failures:
        raise ExportError(
            f"The export disagrees with its source ({', '.join(report.failures)}), so {path} was not written.\n{report}"
        )
    save(path, onnx_bytes)
    return report


def _renamed(source: Source, names: tuple[str, ...]) -> Source:
    if len(names) != len(source.spec.names):
        raise OptionError(f"The model has {len(source.spec.names)} classes, but {len(names)} names were given.")
    return replace(source, spec=replace(source.spec, names=names))


def _optional(path: AnyPath | None) -> Path | None:
    return None if path is None else Path(path)


def _destination(path: AnyPath, *inputs: AnyPath | None) -> Path:
    """Return the output's path, or refuse one that is no ONNX file's or that would replace an input."""
    if Path(path).suffix.lower() != ".onnx":
        raise OptionError(f"The output must be an .onnx file, not {path}.")
    refuse_replacing(Path(path), inputs)
    return Path(path)
