"""Putting a state dict into a named architecture, whatever its class count."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from foveate.errors import ExportError
from foveate_export.checkpoint import load_tensors

_HOLDERS = ("state_dict_ema", "model_ema", "state_dict", "model_state_dict", "model")  # averaged weights first


def load_fine_tuned(build: Callable[[int], nn.Module], path: Path) -> tuple[nn.Module, int]:
    """Return the model with the file's weights, and its class count. `build` makes the model for a class count."""
    with torch.device("meta"):
        keys = [name for name, _ in build(2).named_parameters()]
    state = _state_dict(path, keys[0])
    if keys[-1] not in state:  # the class layer's
        raise _misfit(path, f"it has no {keys[-1]}")
    classes = len(state[keys[-1]])
    if classes == 1:
        raise ExportError(f"{path} has one output, and foveate's classifiers choose among two or more classes.")
    model = build(classes)
    try:
        model.load_state_dict(state)
    except RuntimeError as error:
        raise _misfit(path, str(error).splitlines()[1].strip()[:200]) from error
    return model, classes


def names_for(classes: int, pretrained: Sequence[str]) -> tuple[str, ...]:
    """Return the pretrained model's names if the class count is still its own, or else numbers."""
    return tuple(pretrained if len(pretrained) == classes else map(str, range(classes)))


def _state_dict(path: Path, first_key: str) -> dict[str, Tensor]:
    """Find the state dict in a file, and take any prefix off its keys. `first_key` is one that it must have."""
    saved: Any = load_tensors(path)
    if isinstance(saved, Mapping):
        saved = next((saved[key] for key in _HOLDERS if isinstance(saved.get(key), Mapping)), saved)
    # DataParallel, torch.compile and Lightning each put a prefix on every key.
    keys = [key for key in saved if str(key).endswith(first_key)] if isinstance(saved, Mapping) else []
    if not keys:
        raise _misfit(path, f"it has no {first_key}")
    prefix = min(keys, key=len).removesuffix(first_key)
    return {key.removeprefix(prefix): value for key, value in saved.items() if key.startswith(prefix)}


def _misfit(path: Path, problem: str) -> ExportError:
    return ExportError(
        f"{path} is not a state dict of this architecture ({problem}). "
        "For a model whose layers you changed, call foveate_export.export(module, spec, path)."
    )
