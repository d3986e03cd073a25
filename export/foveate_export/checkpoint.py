"""Reading a checkpoint without running it.

A checkpoint is a pickle, which may call anything that it can name. We let it name layer classes only, and even
those only to make blank instances: a model's constructor evaluates text from its config, so it must never run.
"""

import pickle
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torchvision import transforms

from foveate.errors import ExportError
from foveate_export.pickles import pickled_names, require_intact
from foveate_export.stand_ins import Blank, Unused, dill_type, narrow_getattr, narrow_method

Locate = Callable[[str], type | None]  # a family's class for a pickled name, if that name is on its allow-list

_TRANSFORMS = ("Compose", "Resize", "CenterCrop", "ToTensor", "Normalize")
_UNSAFE = (nn.RNNBase, nn.ParameterDict)  # they fetch attributes by names that the file chooses
# Training state that an export doesn't need: settings, paths, losses and metrics.
_UNUSED = (
    "argparse.Namespace",
    "numpy.",
    "omegaconf.",
    "pathlib.",
    "ultralytics.utils.IterableSimpleNamespace",
    "ultralytics.utils.loss.",
    "ultralytics.utils.tal.",
    "ultralytics.yolo.utils.",
    "ultralytics.yolo.v8.",
)
# Ultralytics' first releases kept their settings in omegaconf's classes, which name the others.
_OMEGACONF = ("builtins.dict", "builtins.int", "builtins.list", "collections.defaultdict", "typing.Any")
_REAL_IF_TRUSTED = ("builtins", "collections", "numpy", "typing")
_CALLS = {
    "builtins.getattr": narrow_getattr,
    "dill._dill._load_type": dill_type,
    "torchvision.transforms.functional.InterpolationMode": transforms.InterpolationMode,
}


def load_checkpoint(path: Path, locate: Locate, trust: bool) -> tuple[Any, dict[str, Any]]:
    """Return the model in FP32 and eval mode, with its averaged weights if it has them, and the whole checkpoint."""
    names = pickled_names(path, trust)
    allowed = {name: found for name in names if (found := _common(name) or locate(name))}
    if any(name.startswith("omegaconf.") for name in names):
        allowed |= dict.fromkeys(_OMEGACONF, Unused)
    refused = [name for name in names if name not in allowed]
    if refused and not trust:
        raise ExportError(
            f"{path} names code that is not a known layer: {', '.join(refused)}. Loading it would run that code. "
            "If you trust the file, pass --trust."
        )
    with _loading(path):
        require_intact(path)
        checkpoint = _load_trusted(path, allowed) if trust else _load_restricted(path, allowed)
        if not isinstance(checkpoint, dict):
            checkpoint = {"model": checkpoint}
        model = checkpoint.get("ema") or checkpoint.get("model")
        if isinstance(model, nn.Module):
            for layer in model.modules():
                if isinstance(layer, nn.Upsample):  # torch added this attribute in 1.11
                    vars(layer).setdefault("recompute_scale_factor", None)
            return model.float().eval().requires_grad_(False), checkpoint
    raise ExportError(f"{path} has no model under 'ema' or 'model'. Use the .pt file that training saved.")


def load_tensors(path: Path) -> Any:
    """Read a file of tensors in plain containers. Training settings that were saved beside them are left out."""
    if path.suffix.lower() == ".safetensors":
        from safetensors.torch import load_file

        with _loading(path):
            return load_file(path)
    names = pickled_names(path)
    allowed = {name: found for name in names if (found := _common(name)) in (Unused, dill_type)}
    if code := [name for name in names if name not in allowed]:
        raise ExportError(
            f"{path} holds code ({', '.join(code[:3])}), not only weights. "
            "Save it with torch.save(model.state_dict(), PATH)."
        )
    with _loading(path):
        require_intact(path)
        return _load_restricted(path, allowed)


@contextmanager
def _loading(path: Path) -> Iterator[None]:
    """Turn any failure to load the file into an `ExportError`."""
    try:
        yield
    except Exception as error:  # a pickle can fail in any way
        cause = error.__context__ if isinstance(error.__context__, pickle.UnpicklingError) else error
        raise ExportError(f"Can't load {path}: {cause}") from error


def _common(name: str) -> Any:
    """Return what stands for a name that any family's checkpoint may hold, or None if it is no such name."""
    module, _, member = name.rpartition(".")
    if name in _CALLS:
        return _CALLS[name]
    if name.startswith(_UNUSED):
        return Unused
    if module == "torchvision.transforms.transforms" and member in _TRANSFORMS:
        return getattr(transforms, member)
    found = layer_class(nn, member) if module.startswith("torch.nn.modules.") else None
    return None if found and issubclass(found, _UNSAFE) else found


def layer_class(module: types.ModuleType, member: str) -> type | None:
    """Return a module's member if it is a class of layers."""
    found = getattr(module, member, None)
    return found if isinstance(found, type) and issubclass(found, nn.Module) else None


def _load_restricted(path: Path, allowed: dict[str, Any]) -> Any:
    """Load with torch's safe reader, which gets nothing but the `allowed` names."""
    # torch calls, and fills in instances of, only what is listed. So what our stand-ins hand out is listed too, under
    # names that no pickle can spell.
    entries: list[Any] = [(narrow_method, "\nmethod")]
    for name, found in allowed.items():
        if found is Unused or name in _CALLS:
            entries.append((found, name))
        else:
            entries += [(type(found.__name__, (Blank,), {"real": found}), name), (found, f"\n{name}")]
    with torch.serialization.safe_globals(entries):
        return torch.load(path, map_location="cpu", weights_only=True)


def _load_trusted(path: Path, allowed: dict[str, Any]) -> Any:
    """Load with the whole of pickle, which imports and runs any name that is not in `allowed`."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, member: str) -> Any:
            found = allowed.get(f"{module}.{member}")
            # Custom layers may hold real numpy arrays and containers, and any type that dill can name.
            real = module.startswith(_REAL_IF_TRUSTED) or (found is dill_type and find_spec("dill"))
            return super().find_class(module, member) if found is None or real else found

    reader = types.ModuleType("pickle")
    vars(reader).update(vars(pickle), Unpickler=Unpickler)
    return torch.load(path, map_location="cpu", weights_only=False, pickle_module=reader)
