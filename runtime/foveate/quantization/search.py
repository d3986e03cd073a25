"""Quantising as many layers as the accuracy allows."""

import logging
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

from foveate.arrays import Size
from foveate.backends.choosing import cpu_target
from foveate.errors import AccuracyError, OptionError
from foveate.evaluation.baseline import Changes
from foveate.evaluation.comparing import speeds
from foveate.evaluation.running import Evaluator, Progress
from foveate.evaluation.settings import DataKeywords, Keywords
from foveate.files import require_writable, save
from foveate.loading import AnyPath, load, reading_model, require_file
from foveate.masking import refuse_addresses
from foveate.options import checked_bit_depth, require_known
from foveate.quantization.judges import ByAgreement, ByLabels, Judge
from foveate.quantization.pictures import Still, find_stills, hold_back, images_of, keep_apart, spread
from foveate.quantization.trials import Trials

if TYPE_CHECKING:
    from typing_extensions import Unpack

_RANKED_ON = 8  # pictures
_TIMED_ON = 20  # pictures
_FLOAT_SHARES = (0, 0.04, 0.08, 0.15, 0.25, 0.4, 0.6)  # of the layers; past that, INT8 is not worth its name
_CHEAP_SHARE = 0.25  # so many layers can stay in float at little cost in speed

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Quantized:
    """What the INT8 copy lost and gained."""

    loss: Changes
    basis: str  # what that was measured on
    calibrated_on: int
    int8_layers: list[str]
    float_layers: list[str]  # those that were too sensitive, the worst first
    milliseconds: tuple[float, ...]  # for a picture on this CPU: the float model, and the new one

    def __str__(self) -> str:
        before, after = self.milliseconds
        count = len(self.int8_layers)
        return (
            f"{self.loss}\n\nMeasured on {self.basis}, after calibrating on {self.calibrated_on}.\n"
            f"{count} of the {count + len(self.float_layers)} layers that may be INT8 are.\n"
            f"On this CPU a picture takes {after:.1f} ms, and took {before:.1f}: {before / after:.2f}x as fast."
        )


def quantize(
    model: AnyPath,
    output: AnyPath,
    calib: AnyPath | Sequence[AnyPath],
    *,
    data: AnyPath | None = None,
    max_drop: float = 1,
    bit_depth: int | None = None,
    imgsz: int | Size | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    **keywords: "Unpack[DataKeywords]",
) -> Quantized:
    """Write an INT8 copy of an ONNX file, unless it loses more than `max_drop` points: that raises AccuracyError.

    `calib` names images or videos of real scenes. The loss is in mAP or top-1 on `data`, which is read as `evaluate`
    reads it, with its keywords `split`, `images`, `names`, `by_id` and `skip_bad`. Without data the loss is in
    agreement with the float model, on pictures that are held back from `calib`.
    """
    for name in keywords:
        require_known(name, DataKeywords.__annotations__)
    require_file(model)
    refuse_addresses(model=model, output=output, data=data, images=keywords.get("images"))
    _check_arguments(Path(model), Path(output), max_drop)
    depth = checked_bit_depth(bit_depth)
    with reading_model(model) as content:
        trials = Trials(content, cpu_target(threads), imgsz, depth)
    original = trials.original
    sources = [calib] if isinstance(calib, str | os.PathLike) else calib
    stills = find_stills([os.fspath(path) for path in sources], depth)
    judge: Judge
    if data is None:
        calibration, held_back = hold_back(stills)
        judge = ByAgreement(held_back, original, max_drop)
    else:
        evaluator = Evaluator.open(Path(data), original, original.spec.imgsz, cast(Keywords, keywords))
        calibration, samples = keep_apart(stills, evaluator.data.samples)
        log.info("Measuring the float model on %d images.", len(samples))
        judge = ByLabels(
            replace(evaluator, data=replace(evaluator.data, samples=samples)), original, max_drop, progress
        )
    log.info("Calibrating on %d images.", len(calibration))
    trials.calibrate(images_of(calibration))

    aim = max_drop if data is None else max_drop / 2  # agreement is several times stricter than mAP as it is
    best = _search(trials, judge, aim, calibration, progress)
    if best.loss.failures:
        hint = "" if data else " Agreement is stricter than mAP or top-1, which --data measures."
        raise AccuracyError(
            f"Nothing was written: at best, {' and '.join(best.loss.failures)} on {judge.basis}. Calibrate on images "
            f"like the real ones, allow more with --max-drop, or keep the float model.{hint}\n{best.loss}"
        )
    save(Path(output), best.file)
    as_users_run_it = load(model, device="cpu", imgsz=imgsz, threads=threads)
    times = speeds([as_users_run_it, trials.load(best.file)], list(images_of(spread(calibration, _TIMED_ON))))
    return Quantized(best.loss, judge.basis, len(calibration), best.int8_layers, best.float_layers, times)


class _Candidate(NamedTuple):
    """One try of the search."""

    file: bytes
    loss: Changes
    int8_layers: list[str]
    float_layers: list[str]


def _search(trials: Trials, judge: Judge, aim: float, stills: list[Still], progress: Progress | None) -> _Candidate:
    """Keep ever more of the most sensitive layers in float, and return the best try.

    The first try to scrape past a limit was partly lucky, and may miss it on other pictures. So the search goes on
    until the loss is down to `aim`, for as long as that costs little speed.
    """
    layers = trials.layers
    counts = sorted({math.ceil(share * len(layers)) for share in _FLOAT_SHARES} - {len(layers)})
    best = None
    for attempt, kept in enumerate(counts):
        if attempt == 1:  # ranking is slow, and the first try, with every layer in INT8, needs none
            log.info("Finding the most sensitive of %d layers.", len(layers))
            layers = trials.ranked(list(images_of(spread(stills, _RANKED_ON))), progress)
        file = trials.file(layers[kept:])
        latest = _Candidate(file, judge.loss(trials.load(file)), layers[kept:], layers[:kept])
        log.info("With %d layers in float, the loss is %.2f points.", kept, latest.loss.drop)
        best = min(best or latest, latest, key=lambda candidate: (bool(candidate.loss.failures), candidate.loss.drop))
        if not best.loss.failures and (best.loss.drop <= aim or kept >= _CHEAP_SHARE * len(layers)):
            break
    assert best
    return best


def _check_arguments(model: Path, output: Path, max_drop: float) -> None:
    if not 0 <= max_drop <= 100:
        raise OptionError(f"max_drop is a number of points from 0 to 100, not {max_drop!r}.")
    if output.suffix.lower() != ".onnx":
        raise OptionError(f"The output must be an .onnx file, not {output}. `foveate build` makes an engine of that.")
    if output.resolve() == model.resolve():
        raise OptionError(f"The output would replace the float model, {model}. Give it another name.")
    require_writable(output)
